"""A network that reads a set of entities, whatever their number and order."""

from collections.abc import Sequence

from torch import Tensor, nn

from wayside.learning.networks.mlp import ENTITIES, ENTITY_MASK, Head, Inputs, common_values, flat_pixels
from wayside.policy.attention import HIGHEST_SCORE
from wayside.policy.mlp import pixel_count
from wayside_envs.contract import Spec


class SetAttention(nn.Module):
    """Additive attention, as in GATv2 (Brody et al., 2022): each entity is embedded together with the one who looks."""

    def __init__(self, own_size: int, entity_size: int, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.own, self.entity = nn.Linear(own_size, width), nn.Linear(entity_size, width, bias=False)
        self.score = nn.Linear(width, heads)

    def forward(self, own: Tensor, entities: Tensor, present: Tensor) -> Tensor:
        """Only the entities that are present are computed."""
        rows, slots = present.nonzero(as_tuple=True)
        embedded = (self.entity(entities[rows, slots]) + self.own(own).index_select(0, rows)).relu_()
        weights = self.score(embedded).clamp(max=HIGHEST_SCORE).exp()
        weighted = (embedded.unflatten(1, (self.heads, -1)) * weights[:, :, None]).flatten(1)
        # The 1 is the weight of attending to nothing. With it, an empty set is no special case, and a count shows.
        totals = weights.new_ones(len(own), self.heads).index_add_(0, rows, weights)
        sums = weighted.new_zeros(len(own), weighted.shape[1]).index_add_(0, rows, weighted)
        return (sums.unflatten(1, (self.heads, -1)) / totals[:, :, None]).flatten(1)


class Attention(nn.Module):
    def __init__(self, spec: Spec, hidden: Sequence[int], width: int, heads: int) -> None:
        super().__init__()
        self.spec = spec
        self.attention = SetAttention(spec.common_size, len(spec.entity_features), width, heads)
        self.head = Head(spec, hidden, pixel_count(spec) + width)

    def forward(self, inputs: Inputs) -> Tensor:
        seen = self.attention(common_values(inputs, self.spec), inputs[ENTITIES], inputs[ENTITY_MASK])
        return self.head(inputs, *flat_pixels(inputs), seen)
