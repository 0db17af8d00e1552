"""The results of an episode, with the seven-part grade of the supply chain."""

import numpy as np

from wayside_envs.cargo.scenario import SPARE, Grading, Scenario
from wayside_envs.cargo.scene import CONTROL, Scene

OBJECTIVES = "time", "cost", "carbon"
PENALTIES = "weighted_time", "weighted_cost", "weighted_carbon", "lateness", "non_delivery", "overflow"
GRADE = {
    "bottleneck_avoidance": 0.12,
    "network_balance": 0.10,
    "efficiency": 0.10,
    "retail_delivery": 0.32,
    "sla_compliance": 0.20,
    "disruption_recovery": 0.10,
    "booking_reliability": 0.06,
}


def metrics(scenario: Scenario, scene: Scene) -> dict[str, float]:
    totals = dict(zip(CONTROL.names or (), scene.control.item(), strict=True))
    hours, delivered = scenario.network.step_hours, min(totals["delivered"] / totals["released"], 1.0)
    vector = {"time": totals["time"] * hours, "cost": totals["cost"], "carbon": totals["carbon"]}
    parts = {f"weighted_{name}": weight * vector[name] for name, weight in scenario.weights._asdict().items()}
    parts |= {name: totals[name] for name in PENALTIES[3:]}
    objective = sum(parts.values())

    def efficiency(ideal: float, achieved: float) -> float:
        return min(ideal / achieved, 1.0) if achieved else delivered

    results = {
        "score": efficiency(totals["ideal"], objective),
        "objective": objective,
        **vector,
        **parts,
        "delivered": delivered,
        "on_time": min(totals["on_time"] / totals["released"], 1.0),
        **{f"{name}_efficiency": delivered * efficiency(totals[f"ideal_{name}"], totals[name]) for name in OBJECTIVES},
    }
    if unserved := getattr(scenario, "unserved", ()):
        results["not_served"] = len(unserved)
    if scenario.grading:
        reliability = 1 - totals["broken"] / totals["bookings"] if totals["bookings"] else 0.0
        results |= _grade(scene, scenario.grading, results, max(reliability, 0.0))
    return results


def _grade(scene: Scene, grading: Grading, results: dict[str, float], reliability: float) -> dict[str, float]:
    steps, storage = scene.stock.shape[1], scene.yards["storage"][:, None]
    overloaded = (scene.stock > storage + SPARE).sum(axis=0)
    gap = np.ptp(scene.stock / storage, axis=0).mean()
    happened, clock = scene.threats[scene.happened], np.arange(steps)[:, None]
    disruptions = ((happened["start"] <= clock) & (clock < happened["end"])).sum(axis=1)
    values = (
        1 - max(0, overloaded.sum() - grading.bottlenecks) / (steps / 8),
        1 - max(0, gap - grading.gap) / 0.65,
        results["score"],
        results["delivered"],
        results["on_time"],
        np.maximum(0, 1 - (overloaded + disruptions) / 8).mean(),
        reliability,
    )
    parts = {name: max(0.0, float(value)) for name, value in zip(GRADE, values, strict=True)}
    return {"grade": sum(weight * parts[name] for name, weight in GRADE.items()), **parts}
