"""What a train can do about a wait. Each action but the first replans it, its rival or both from now on."""

from typing import NamedTuple

from wayside_envs.compiled import Record, inline
from wayside_envs.dispatch.moves import Move, make_move
from wayside_envs.dispatch.plan import Plan
from wayside_envs.dispatch.scene import now
from wayside_envs.dispatch.search import Search, ask_plainly


class Recipe(NamedTuple):
    move: Move
    overrules: bool = False
    """The train may hold up its rival for nothing, until the time at which the wait would have ended."""
    diverts: bool = False
    """It may not use the operation for which it waits."""
    rival_first: bool = False


_RECIPES = {
    "reroute": Recipe(Move(1, 1, False, 0)),
    "divert": Recipe(Move(1, 1, False, 1), diverts=True),
    "push": Recipe(Move(1, 1, False, 0), overrules=True),
    "push_and_mend": Recipe(Move(2, 1, False, 1), overrules=True),
    "go_first": Recipe(Move(2, 2, False, 0)),
    "go_first_afresh": Recipe(Move(2, 2, True, 1)),
    "move_rival": Recipe(Move(2, 1, True, 0), rival_first=True),
    "yield_afresh": Recipe(Move(2, 2, True, 0), rival_first=True),
}
ACTIONS, RECIPES = ("yield", *_RECIPES), tuple(_RECIPES.values())
YIELD = 0


@inline
def try_action(plan: Plan, search: Search, conflict: Record, action: int) -> bool:
    """Any but `yield`. Whether it gave every train a route; the plan then has to be saved or rolled back."""
    recipe, query = RECIPES[action - 1], search.query[0]
    ask_plainly(search)
    if recipe.overrules:
        query.overruled, query.overruled_until = conflict.rival, conflict.ready + conflict.wait
    if recipe.diverts:
        before = plan.operations[plan.operations[conflict.operation].before]
        if before.end_successor - before.first_successor == 1:
            return False
        query.avoided = conflict.operation
    search.group[int(recipe.rival_first)], search.group[1 - recipe.rival_first] = conflict.train, conflict.rival
    return make_move(plan, search, recipe.move, now(plan))
