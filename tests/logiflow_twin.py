"""LogiFlow's rules in plain Python, on `random.Random` and `round`, with the deadlines that the kernels leave out."""

import random
from types import SimpleNamespace

from wayside_envs.logiflow.tasks import CAPACITIES, DRAINS, KINDS, SUCCESSORS, TASKS

DEADLINES = {"normal": (12, 12), "flash_sale": (10, 8), "weather": (14, 11), "supplier_failure": (15, 9)}
NEIGHBOURS = [{*SUCCESSORS[node], *(n for n in range(12) if node in SUCCESSORS[n])} for node in range(12)]


class Twin:
    def __init__(self, task, seed):
        self.name, self.task, self.rng = task, TASKS[task], random.Random(seed)
        self.loads = [float(load) for load in self.task.loads]
        self.parcels, self.disruptions, self.rewards, self.gaps, self.recoveries = [], [], [], [], []
        self.t = self.pressure = self.delivered = self.deliveries = self.on_time = self.hits = self.priority_orders = 0
        self.backlog = self.bottlenecks = self.invalid = self.streak = self.cascades = 0
        self.arc = None

    def order(self):
        order = self.task.order(self.t)
        return order._replace(kind=KINDS[order.kind], volume=round(order.volume * (1 + 0.35 * self.pressure), 2))

    def at(self, *nodes):
        return [disruption for disruption in self.disruptions if disruption.node in nodes]

    def disrupt(self, node, kind):
        if all(disruption.kind != kind for disruption in self.at(node)):
            left = self.rng.randint(3, 8)
            severity = self.rng.uniform(0.25 + 0.15 * self.pressure, 0.65 + 0.2 * self.pressure)
            self.disruptions.append(SimpleNamespace(node=node, kind=kind, left=left, severity=round(severity, 2)))
            self.cascades += kind == "cascade"

    @property
    def sla(self):
        return round(self.on_time / self.deliveries, 3) if self.deliveries else 0

    def step(self, source, dest, volume=None):
        task, rng, loads, order, pressure = self.task, self.rng, self.loads, self.order(), self.pressure
        self.t += 1
        exposed = {"weather": [7, 8, 9], "flash_sale": [10, 11]}.get(order.kind)
        exposed = rng.choice(exposed) if exposed else order.supplier
        chance = round(task.disruption_rate * (1 + 1.4 * pressure), 3) + 0.08 * task.risks[exposed] + 0.12 * pressure
        if rng.random() < min(0.95, chance + 0.18 * (order.kind != "normal")):
            self.disrupt(exposed, order.kind)
        loads[order.supplier] += order.volume
        self.priority_orders += order.priority > 0
        self.backlog += order.priority > 0

        volume = order.volume if volume is None else volume
        valid = dest in SUCCESSORS[source] and all(d.severity < 0.6 for d in self.at(source))
        valid = valid and volume <= max(25, 1.8 * order.volume) and volume <= loads[source] + 1e-6
        sent = alignment = 0
        if valid:
            sent = round(volume, 2)
            loads[source] = max(0.0, loads[source] - sent)
            left = (4 if source in (4, 5, 6) else 3) + int(2 * pressure)
            left += sum(1 + int(2 * d.severity) for d in self.at(source, dest))
            deadline, window = (self.t + steps for steps in DEADLINES[order.kind])
            parcel = {"source": source, "dest": dest, "volume": sent, "left": max(2, min(9, left)), "order": order}
            self.parcels.append(SimpleNamespace(**parcel, deadline=deadline, window=window))
            self.streak, self.arc = self.streak + 1 if self.arc == (source, dest) else 1, (source, dest)
            alignment = (0.82 if source < 4 else 0.86 if source < 7 else 0.92) + 0.2 * (dest == order.retailer)
            alignment += 0.08 * ((loads[dest] + sent) / CAPACITIES[dest] <= 0.85)
            alignment = min(1, alignment + 0.08 * (order.priority == 2 and dest >= 10))
        self.invalid += not valid

        arrived, hits = 0, []
        for parcel in self.parcels:
            parcel.left -= 1
            if parcel.left == 0:
                loads[parcel.dest] += parcel.volume
            if parcel.left == 0 and parcel.dest >= 10:
                arrived += parcel.volume
                self.delivered += parcel.volume
                self.deliveries += 1
                self.on_time += self.t <= parcel.deadline
                if parcel.order.priority:
                    hits.append(self.t <= parcel.window and parcel.dest == parcel.order.retailer)
                    self.backlog = max(0, self.backlog - 1)
        self.hits += sum(hits)
        self.parcels = [parcel for parcel in self.parcels if parcel.left]

        for node in range(12):
            drain = round(DRAINS[node] * task.drain_scale, 2)
            for disruption in self.at(node):
                drain *= max(0.2, 1 - disruption.severity)
            loads[node] = max(0.0, loads[node] - drain * (0.94 if pressure > 0.7 else 1))
        overloaded = [node for node in range(12) if loads[node] > CAPACITIES[node]]
        for node in overloaded:
            if node < 10 and rng.random() < min(0.95, task.cascade_rate * (1 + 0.8 * pressure)):
                self.disrupt(rng.choice(SUCCESSORS[node]), "cascade")
        for disruption in self.disruptions:
            disruption.left -= 1
        self.disruptions = [disruption for disruption in self.disruptions if disruption.left]
        over, active = len(overloaded), len(self.disruptions)
        self.bottlenecks += over
        behind = max(0, self.t / task.steps - self.delivered / task.targets.delivered)
        pressure = 0.33 * (over / 12) + 0.27 * max(0, task.targets.sla - self.sla) + 0.22 * behind
        self.pressure = round(min(1, pressure + 0.18 * min(1, active / 6)), 3)

        shares = [round(load / capacity, 3) for load, capacity in zip(loads, CAPACITIES, strict=True)]
        self.gaps.append(max(shares) - min(shares))
        self.recoveries.append(max(0, 1 - (over + active) / 8))
        service = round(self.hits / self.priority_orders, 3) if self.priority_orders else 0
        priority = sum(hits) / len(hits) if hits else 0.6 * alignment + 0.4 * service
        on_track = [parcel.left <= max(1, parcel.deadline - self.t) for parcel in self.parcels]
        risk = round((task.risks[source] + task.risks[dest]) / 2 + 0.25 * bool(self.at(source, dest)), 3)
        reward = (
            0.14 * valid
            + 0.18 * min(1, (arrived + 0.15 * sent) / order.volume)
            + 0.16 * self.sla
            + 0.15 * max(0, 1 - self.gaps[-1] / 0.85)
            + 0.13 * self.recoveries[-1]
            + 0.12 * (priority if order.priority else max(0.45, service))
            + 0.09 * (round(sum(on_track) / len(on_track), 3) if on_track else 0.6)
            - 0.16 * min(1, over / 4)
            - 0.34 * (not valid)
            - 0.10 * min(1, max(0, self.streak - 2) / 4)
            - 0.10 * (self.streak >= 3 and arrived == 0)
            - 0.08 * risk
            - 0.06 * self.pressure
        )
        self.rewards.append(round(max(0, min(1, reward)), 3))
        return self.rewards[-1]

    def score(self):
        targets, steps = self.task.targets, self.t
        total = (
            0.12 * max(0, 1 - max(0, self.bottlenecks - targets.bottlenecks) / (self.task.steps / 8))
            + 0.10 * max(0, 1 - max(0, sum(self.gaps) / steps - targets.gap) / 0.65)
            + 0.10 * min(1, sum(self.rewards) / steps / targets.reward)
            + 0.32 * min(1, self.delivered / targets.delivered)
            + 0.20 * min(1, self.sla / targets.sla)
            + 0.10 * (sum(self.recoveries) / steps)
            + 0.06 * (1 - self.invalid / steps)
        )
        return round(total, 3)

    def visible(self):
        order = self.order()
        near = NEIGHBOURS[order.supplier].union(*(NEIGHBOURS[node] for node in NEIGHBOURS[order.supplier]))
        ends = {node for parcel in self.parcels[:4] for node in (parcel.source, parcel.dest)}
        return sorted(near | ends | {disruption.node for disruption in self.disruptions} | {order.retailer})
