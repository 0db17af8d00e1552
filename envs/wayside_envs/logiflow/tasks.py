"""The published network and its three tasks."""

from dataclasses import dataclass
from typing import NamedTuple

NAMES = (
    *("Supplier North", "Supplier West", "Supplier Port", "Supplier Inland"),
    *("Warehouse Alpha", "Warehouse Beta", "Warehouse Gamma"),
    *("DC Metro", "DC Central", "DC Coastal"),
    *("Retail North", "Retail South"),
)
NODES = len(NAMES)
SUPPLIER, WAREHOUSE, DC, RETAIL = range(4)
TIERS = (SUPPLIER,) * 4 + (WAREHOUSE,) * 3 + (DC,) * 3 + (RETAIL,) * 2
SUCCESSORS: tuple[tuple[int, ...], ...] = (
    *((4, 5), (4, 6), (5, 6), (4, 5, 6)),
    *((7, 8), (8, 9), (7, 9)),
    *((10,), (10, 11), (11,)),
    *((), ()),
)
ARCS = tuple((source, dest) for source, successors in enumerate(SUCCESSORS) for dest in successors)
CAPACITIES = (95.0, 92.0, 90.0, 88.0, 130.0, 125.0, 120.0, 105.0, 110.0, 105.0, 90.0, 90.0)
DRAINS = (6.0, 5.5, 5.0, 5.0, 9.0, 8.5, 8.0, 7.0, 7.0, 6.5, 11.0, 11.0)
PORT, FIRST_WAREHOUSE, FIRST_DC, NORTH, SOUTH = 2, 4, 7, 10, 11

KINDS = ("normal", "flash_sale", "weather", "supplier_failure", "cascade")
"""Of orders and of disruptions. Only disruptions are of the last kind."""
NORMAL, FLASH_SALE, WEATHER, FAILURE, CASCADE = range(len(KINDS))

MAX_VOLUME = 60.0
"""The most that an action may name. A valid move is also within `volume_limit`."""
BLOCKING = 0.6
"""Nothing leaves a node with a disruption this severe."""

WEIGHTS = {
    "bottleneck_avoidance": 0.12,
    "network_balance": 0.10,
    "step_reward": 0.10,
    "retail_delivery": 0.32,
    "sla_compliance": 0.20,
    "disruption_recovery": 0.10,
    "action_validity": 0.06,
}
"""Of the parts of the score."""


def volume_limit(order_volume: float) -> float:
    """The most that a valid move sends."""
    return min(max(25.0, 1.8 * order_volume), MAX_VOLUME)


class Order(NamedTuple):
    kind: int
    supplier: int
    volume: float
    """Before the pressure raises it."""
    priority: int
    retailer: int


class Targets(NamedTuple):
    """What earns the full marks in the score."""

    bottlenecks: float
    gap: float
    sla: float
    delivered: float
    reward: float


@dataclass(frozen=True)
class Task:
    title: str
    steps: int
    default_seed: int
    drain_scale: float
    disruption_rate: float
    cascade_rate: float
    base_volume: float
    cycle: tuple[int, ...]
    flash_sales: tuple[int, ...]
    weather: tuple[int, ...]
    failures: tuple[int, ...]
    loads: tuple[float, ...]
    risks: tuple[float, ...]
    targets: Targets

    def order(self, index: int) -> Order:
        supplier, volume = self.cycle[index % 4], self.base_volume + 1.5 * (index % 5)
        if index in self.flash_sales:
            return Order(FLASH_SALE, supplier, (volume + 11) * 1.22, 1, SOUTH if index % 3 else NORTH)
        if index in self.weather:
            return Order(WEATHER, supplier, (volume + 5) * 1.10, 1, NORTH)
        if index in self.failures:
            return Order(FAILURE, PORT, (volume + 8) * 1.16, 2, SOUTH)
        return Order(NORMAL, supplier, volume, 0, SOUTH if index % 2 else NORTH)


TASKS = {
    "easy": Task(
        title="Regional network balancing",
        steps=50,
        default_seed=101,
        drain_scale=1.0,
        disruption_rate=0.05,
        cascade_rate=0.10,
        base_volume=9.0,
        cycle=(0, 1, 2, 3),
        flash_sales=(12, 13, 14, 30),
        weather=(22, 23, 38),
        failures=(),
        loads=(24, 31, 27, 22, 46, 51, 43, 38, 44, 36, 20, 24),
        risks=(0.10, 0.12, 0.16, 0.10, 0.15, 0.18, 0.14, 0.16, 0.15, 0.17, 0.12, 0.12),
        targets=Targets(bottlenecks=2, gap=0.42, sla=0.65, delivered=180, reward=0.35),
    ),
    "medium": Task(
        title="Flash sale with port risk",
        steps=70,
        default_seed=202,
        drain_scale=0.95,
        disruption_rate=0.09,
        cascade_rate=0.16,
        base_volume=10.5,
        cycle=(2, 0, 1, 3),
        flash_sales=(8, 9, 10, 11, 28, 29, 46, 47),
        weather=(18, 19, 20, 52, 53),
        failures=(35, 36),
        loads=(30, 34, 42, 25, 58, 62, 48, 46, 53, 44, 28, 26),
        risks=(0.14, 0.15, 0.32, 0.12, 0.22, 0.24, 0.18, 0.20, 0.22, 0.28, 0.15, 0.16),
        targets=Targets(bottlenecks=4, gap=0.48, sla=0.55, delivered=250, reward=0.30),
    ),
    "hard": Task(
        title="Cascading disruption recovery",
        steps=90,
        default_seed=303,
        drain_scale=0.85,
        disruption_rate=0.12,
        cascade_rate=0.22,
        base_volume=12.0,
        cycle=(2, 0, 1, 3),
        flash_sales=(6, 7, 8, 21, 22, 23, 44, 45, 46, 70, 71),
        weather=(14, 15, 32, 33, 58, 59, 60),
        failures=(26, 27, 52, 76, 77),
        loads=(39, 36, 55, 30, 70, 66, 60, 55, 62, 58, 36, 34),
        risks=(0.18, 0.22, 0.38, 0.16, 0.30, 0.28, 0.24, 0.26, 0.30, 0.34, 0.18, 0.18),
        targets=Targets(bottlenecks=7, gap=0.56, sla=0.45, delivered=300, reward=0.25),
    ),
}


class Scenario(NamedTuple):
    task: str
    seed: int
    """Of Python's `random.Random`."""

    @property
    def name(self) -> str:
        return f"logiflow/{self.task}"

    @property
    def agent_count(self) -> int:
        return 1


@dataclass(frozen=True)
class TaskSource:
    """Seed 0 plays the task's default seed, at which the published figures were taken."""

    task: str

    @property
    def name(self) -> str:
        return self.draw(0).name

    @property
    def max_agents(self) -> int:
        return 1

    def draw(self, seed: int) -> Scenario:
        return Scenario(self.task, int(seed) or TASKS[self.task].default_seed)
