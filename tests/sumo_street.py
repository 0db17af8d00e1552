"""A small SUMO network, written out by hand: a one-way street from west to east across two from north to south.

Each crossing has three links: 0 from the north straight on, 1 from the north into the street, 2 along the street.
Link 1 gives way to link 2, halfway across. The street has a pavement as its first lane.
"""

PLAN = [(20, "rgG"), (3, "rgy"), (2, "rgr"), (12, "GGr"), (3, "ygr")]
STREET = ["in", "middle", "out"]
CROSSINGS = {"A": 200, "B": 400}

DEMAND = """<routes>
    <vType id="lorry" vClass="truck" length="9"/>
    <route id="along" edges="in middle out"/>
    <flow id="street" route="along" begin="100" end="400" period="5"/>
    <flow id="side" from="toA" to="fromA" begin="100" end="400" vehsPerHour="240" type="lorry"/>
    <flow id="turning" from="toB" to="out" begin="100" end="400" number="10"/>
</routes>"""


def _edge(name, start, end, shape, pavement=False):
    lanes = ['allow="pedestrian"'] * pavement + ['disallow="pedestrian"']
    body = "".join(
        f'<lane id="{name}_{n}" index="{n}" {who} speed="13.89" length="190" shape="{shape}"/>'
        for n, who in enumerate(lanes)
    )
    return f'<edge id="{name}" from="{start}" to="{end}" priority="1">{body}</edge>'


def _inside(name, length, shape):
    lane = f'<lane id="{name}_0" index="0" speed="10" length="{length}" shape="{shape}"/>'
    return f'<edge id="{name}" function="internal">{lane}</edge>'


def _link(source, target, lanes, via="", more='state="M"'):
    via = via and f'via="{via}_0"'
    return f'<connection from="{source}" to="{target}" fromLane="{lanes[0]}" toLane="{lanes[1]}" {via} dir="s" {more}/>'


def program(signal, plan=PLAN, name="0", kind="static", offset=0, more=""):
    phases = "".join(f'<phase duration="{seconds}" state="{state}"/>' for seconds, state in plan)
    return f'<tlLogic id="{signal}" type="{kind}" programID="{name}" offset="{offset}">{more}{phases}</tlLogic>'


def network():
    nodes = ["W", *CROSSINGS, "E"]
    edges = [_edge(e, *nodes[n : n + 2], f"{200 * n + 5},0 {200 * n + 195},0", True) for n, e in enumerate(STREET)]
    ends = {"W": (0, 0, ""), "E": (600, 0, "out_0 out_1")}
    insides, junctions, links = [], [], []
    for (at, x), before, after in zip(CROSSINGS.items(), STREET, STREET[1:], strict=False):
        edges += [
            _edge(f"to{at}", f"N{at}", at, f"{x},195 {x},5"),
            _edge(f"from{at}", at, f"S{at}", f"{x},-5 {x},-195"),
        ]
        ends |= {f"N{at}": (x, 200, ""), f"S{at}": (x, -200, f"from{at}_0")}
        ways = [
            (10, f"{x},5 {x},-5"),
            (3, f"{x},5 {x + 1},2"),
            (10, f"{x - 5},0 {x + 5},0"),
            (5, f"{x + 1},2 {x + 5},0"),
        ]
        insides += [_inside(f":{at}_{n}", *way) for n, way in enumerate(ways)]
        junctions.append(
            f'<junction id="{at}" type="traffic_light" x="{x}" y="0" incLanes="to{at}_0 {before}_0 {before}_1" '
            f'intLanes=":{at}_0_0 :{at}_3_0 :{at}_2_0" shape="{x - 5},-5 {x + 5},-5 {x + 5},5 {x - 5},5">'
            '<request index="0" response="100" foes="100" cont="0"/>'
            '<request index="1" response="100" foes="100" cont="1"/>'
            '<request index="2" response="000" foes="011" cont="0"/></junction>'
            f'<junction id=":{at}_3_0" type="internal" x="{x + 1}" y="2" incLanes=":{at}_1_0 {before}_1" '
            f'intLanes=":{at}_2_0"/>'
        )
        joined = [(f"to{at}", f"from{at}", (0, 0)), (f"to{at}", after, (0, 1)), (before, after, (1, 1))]
        links += [_link(*way, f":{at}_{n}", f'tl="{at}" linkIndex="{n}" state="o"') for n, way in enumerate(joined)]
        links += [_link(f":{at}_0", f"from{at}", (0, 0)), _link(f":{at}_1", after, (0, 1), f":{at}_3", 'state="m"')]
        links += [_link(f":{at}_{n}", after, (0, 1)) for n in (2, 3)]
    dead_ends = [
        f'<junction id="{name}" type="dead_end" x="{x}" y="{y}" incLanes="{lanes}" intLanes="" shape="{x},{y}"/>'
        for name, (x, y, lanes) in ends.items()
    ]
    place = '<location netOffset="0,0" convBoundary="0,-200,600,200" origBoundary="0,-200,600,200" projParameter="!"/>'
    parts = [place, *insides, *edges, program("A"), program("B", offset=7), *dead_ends, *junctions, *links]
    return "\n".join(['<net version="1.20">', *parts, "</net>"])


def write(folder, files=(), **options):
    """A config with its files. In an option's name `_` stands for `-`, and None leaves the option out."""
    for name, content in ({"street.net.xml": network(), "street.rou.xml": DEMAND} | dict(files)).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    options = {"net_file": "street.net.xml", "route_files": "street.rou.xml", "begin": 100, "end": 400} | options
    lines = [f'<{name.replace("_", "-")} value="{value}"/>' for name, value in options.items() if value is not None]
    (folder / "street.sumocfg").write_text("\n".join(["<configuration>", *lines, "</configuration>"]))
    return folder / "street.sumocfg"
