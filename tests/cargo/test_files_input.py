"""Bad tables get one line that names the file, the row and the cause."""

import random
import zipfile

import pytest

from cargo_tables import TABLES, read, save
from wayside.cli.main import main
from wayside_envs.cargo.files import reading
from wayside_envs.cargo.files.reading import read_scenarios
from wayside_envs.errors import InputError


def refusal(path):
    with pytest.raises(InputError) as caught:
        read_scenarios(path)
    assert str(caught.value).isprintable()
    return str(caught.value)


@pytest.mark.parametrize(
    ("table", "old", "new", "message"),
    [
        (
            "shipments",
            "Basel,Köln",
            "Basel,Koeln",
            "row 4: destination: unknown terminal 'Koeln'; the nearest name is 'K",
        ),
        ("shipments", "Basel,Köln", "Basel,basel", "row 4: it starts and ends at 'Basel'"),
        ("shipments", "A-3", "a-1", "row 4: the name 'a-1' is already that of row 2"),
        ("shipments", "deadline", "dead line", "row 1: unknown column 'dead line'; did you mean 'deadline'?"),
        ("shipments", "tonnes", "Weight (tons)", "row 1: 'Weight (tons)' is the column size in an unknown unit"),
        ("shipments", "deadline", "Final deadline", "row 1: unknown column 'Final deadline'; did you mean 'deadline'"),
        ("services", "cost", "Cost (EUR/km)", "row 1: 'Cost (EUR/km)' is the column cost in an unknown unit"),
        ("services", "capacity", "Capacity (TEU)", "row 1: 'Capacity (TEU)' is in TEU, and the shipments' 'tonnes' in"),
        ("terminals", "risk", "rsik", "row 1: unknown column 'rsik'; did you mean 'risk'?"),
        ("shipments", "name,", "origin,", "row 1: 'origin' and 'from' are both the column origin"),
        ("shipments", "tonnes", "#tonnes", "row 1: there is no column 'size'"),
        ("shipments", "21.5", "", "row 2: size is empty"),
        ("shipments", "21.5", "0", "row 2: size: 0 should be greater than"),
        ("shipments", "21.5", "21,5", "row 2: has more cells than the header"),
        ("shipments", "Köln,8,", "Köln,8,5,", "row 4: has more cells than the header"),
        ("shipments", "21.5", '"1,250"', "row 2: size: '1,250' could be 1.25 or 1250; set decimal_mark"),
        ("shipments", "21.5", "21 t", "row 2: size: '21 t' is not a number"),
        ("shipments", "A-2", '"A-2', "row 3: a quote does not close"),
        ("shipments", "2027-03-19", "04/05/2027", "row 3: deadline: '04/05/2027' could be 4 May or 5 April; set date_"),
        ("shipments", "2027-03-19", "2027-02-30", "row 3: deadline: '2027-02-30' is neither hours nor a date"),
        ("shipments", "2027-03-19", "2027-03-14", "row 3: deadline: '2027-03-14' is before the release"),
        ("shipments", "2027-03-19", "96465", "row 3: deadline: '96465' is past 30,000 hours; if it is a date"),
        ("shipments", "2027-03-19", "72", "row 3: deadline: 72 is hours, and the releases are dates"),
        ("shipments", "2027-03-19", "2027-03-19T06:00Z", "row 3: deadline: some times have a time zone and others"),
        ("shipments", "2027-03-19", "2099-12-31", "row 3: makes the episode 638,"),
        ("shipments", "Köln,8,2027-03-17 14:00,\n", "Köln,8", "row 4: the file ends in the middle of this row"),
        ("shipments", "name,", "A-0,Köln,Basel,1,,2027-03-19\nname,", "row 1: looks like data, but is above the head"),
        ("services", ",60,", ",-60,", "row 2: capacity: -60 is negative"),
        ("services", "rail", "rial", "row 2: mode: 'rial' is unknown; did you mean 'rail'?"),
        ("services", "6.5,80", ",80", "row 3: has no hours, nor a distance"),
        ("services", "80,45", "80,", "row 3: has neither carbon nor a distance, unlike row 2"),
        ("services", "Mon Wed 18:00", "Mon Mit 18:00", "row 2: departures: 'mit' in 'mon mit 18:00' is no weekday"),
        ("services", "Mon Wed 18:00", "Mon Wed", "row 2: departures: 'mon wed' does not end with a time of day"),
        ("services", "Mon Wed 18:00", "0600", "row 2: departures: '0600' could be hours or a time of day"),
        ("services", "Mon Wed 18:00", '"6,18"', "row 2: departures: '6,18' could be one number or several"),
        ("services", "Mon Wed 18:00", "18.30", "row 2: departures: '18.30' could be hours or a time of day"),
        ("services", "Mon Wed 18:00", "25:00", "row 2: departures: '25:00' is not a time of day"),
        ("services", "yes\n", "yes\n,Basel,Köln,truck,6.5,80,45,,,\n", "row 4: repeats a service of row 3"),
        ("services", "yes\n", "yes\n,Basel,Köln,air,1,$9,1,,,\n,Köln,Basel,air,1,€9,1,,,\n", "row 5: the table has am"),
        ("terminals", "Basel", "KÖLN", "row 4: the name 'KÖLN' is already that of row 3"),
        ("terminals", "51.92", "5192", "row 2: latitude 5192 and longitude 4.48 are not degrees"),
        ("terminals", "0.5", "50", "row 2: risk: 50 should be less than or equal to 1"),
        ("terminals", TABLES["terminals"], "", "it is empty"),
        ("terminals", TABLES["terminals"], "name\n", "has no terminals"),
        ("terminals", TABLES["terminals"], "Rotterdam\nKöln\n", "no header in the first 20 lines"),
        (
            "settings",
            "",
            "setting,value\nstep hour,2\n",
            "row 2: setting: 'step_hour' is unknown; did you mean 'step_h",
        ),
        ("settings", "", "setting,value\nradius,2\nRadius,3\n", "row 3: radius is already set in row 2"),
        ("settings", "", "setting,value\ncost_weight,-1\n", "row 2: cost_weight: -1 is negative"),
        ("settings", "", "setting,value\nradius,2\ncarbon_weight,0\n", "row 3: all weights are 0"),
        (
            "disruptions",
            "",
            "terminal,start,end\nKöln,2027-03-17,2027-03-16\n",
            "row 2: end: '2027-03-16' is not after",
        ),
    ],
)
def test_faults_in_a_table(tmp_path, table, old, new, message):
    text = TABLES.get(table, "").replace(old, new, 1)
    assert refusal(save(tmp_path, **{table: text})).startswith(f"{tmp_path / table}.csv: {message}")


def test_faults_in_the_files(tmp_path):
    assert "has no services.csv" in refusal(save(tmp_path / "short", services=None))
    assert "both hold services" in refusal(save(tmp_path / "two", **{"services (1)": TABLES["services"]}))
    windows = save(tmp_path / "windows", terminals=TABLES["terminals"].replace("Köln", "Кёльн").encode("cp1251"))
    assert "terminals.csv: line 3: not UTF-8, UTF-16 or Western Windows text" in refusal(windows)
    kinds = {
        "network.xls": "expected a folder, a zip, a workbook",
        "network.xlsx": "not an .xlsx",
        "a.zip": "not a zip",
    }
    for name, message in kinds.items():
        (tmp_path / name).write_text("text")
        assert refusal(tmp_path / name).startswith(f"{tmp_path / name}: {message}")


def test_all_faults_are_told_at_once(tmp_path, capsys):
    folder = save(
        tmp_path,
        terminals=TABLES["terminals"].replace("0.5", "high"),
        services=TABLES["services"].replace("rail", "rial").replace(",80,", ",-80,"),
        shipments=TABLES["shipments"].replace("Rotterdam", "Rdam").replace("Köln,8", "Köln,eight"),
        disruptions="terminal,start,ned\n",
    )
    assert main(["evaluate", "cargo/greedy", str(folder)]) == 2
    assert capsys.readouterr().err.replace(f"wayside: {folder}/", "").splitlines() == [
        "disruptions.csv: row 1: there is no column 'end' (and 5 more problems)",
        "terminals.csv: row 2: risk: 'high' is not a number",
        "shipments.csv: row 2: origin: unknown terminal 'Rdam'; the nearest name is 'Rotterdam' (in 2 rows)",
        "shipments.csv: row 4: size: 'eight' is not a number",
        "services.csv: row 2: mode: 'rial' is unknown; did you mean 'rail'?",
        "services.csv: row 3: cost: -80 is negative",
    ]


def test_a_number_that_may_be_kilograms_needs_its_unit(tmp_path):
    shipments = "from,to,{},release\nKöln,Basel,21500,2027-03-15\n"
    assert "row 1: 'weight' has no unit" in refusal(save(tmp_path, shipments=shipments.format("weight")))
    services = TABLES["services"].replace("1200", "24000")
    assert "row 1: 'capacity' has no unit" in refusal(
        save(tmp_path, shipments=shipments.format("kg"), services=services)
    )
    stated = read(tmp_path, shipments=shipments.format("weight (t)"), terminals="name\nRotterdam\nKöln\nBasel\n")
    assert stated.shipments["size"].tolist() == [21500]


def shuttle(folder, *timetables, **tables):
    services = "from,to,mode,hours,cost,departures,period\n" + "".join(
        f"Köln,Basel,rail,5,1,{at}\n" for at in timetables
    )
    return save(folder, services=services, shipments="from,to,size\nKöln,Basel,1\n", **tables)


def test_faults_in_a_period(tmp_path):
    assert "row 3: repeats a service of row 2" in refusal(shuttle(tmp_path, "6,24", "30,24"))
    assert "row 2: repeats every 1.5 hours, which is no whole number of steps" in refusal(shuttle(tmp_path, "0,1.5"))
    many = " ".join(str(number / 2000) for number in range(1, 1200)).replace("0.", ".")
    settings = "setting,value\nhorizon_hours,20000\n"
    assert "row 2: period: the repeats take" in refusal(shuttle(tmp_path, f"{many},1", settings=settings))


def test_the_scenarios_of_one_path_share_a_limit(tmp_path, monkeypatch):
    (alone,) = read_scenarios(save(tmp_path))
    monkeypatch.setattr(reading, "MAX_TIMETABLES", alone.network.capacity.size)
    assert "past the limit" in refusal(save(tmp_path, shipments2=TABLES["shipments"]))
    assert len(read_scenarios(tmp_path / "shipments2.csv")) == 1


def test_limits(tmp_path):
    with zipfile.ZipFile(tmp_path / "bomb.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for kind in TABLES:
            archive.writestr(f"{kind}.csv", b"0" * 17 * 2**20 if kind == "terminals" else TABLES[kind])
    assert "past the limit of 16 MiB" in refusal(tmp_path / "bomb.zip")
    names = "name\n" + "".join(f"T{number}\n" for number in range(1001))
    assert "row 1002: there are more than 1,000 terminals" in refusal(save(tmp_path, terminals=names))
    assert "more than 50,000 rows" in refusal(save(tmp_path, shipments="from,to,size\n" + "a,b,1\n" * 50_001))


ODD = [
    *('"', "'", ",", ";", "\t", "\n", "\0", " ", "-", ":", "/", ".", "e", "0", "9" * 30, "٣", "²", "\u2028", "\ud7ff"),
    *(
        "",
        "-1",
        "1e999",
        "-1e999",
        "1e-999",
        "1e9",
        "nan",
        "inf",
        "0.0001",
        "5%",
        "$",
        "yes",
        "daily",
        "weekly",
        "6 18",
    ),
    *("24:00", "99999:00", "Mon-", "Fri-Mon 1:00 am", "Mon 06:00", "Köln", "air", "31.12.2999", "1900-01-01", "1/2/3"),
    *("2027-03-15T23:00-23:59", "2027-03-16 24:00", "29 Feb 27", "2027-W11-1", "weekly.96", "2027-03-16 10:00"),
    *("46462.5", "10:00+1", "Total", "low"),
]
EXTRA = {
    "services": "from,to,mode,km,days,departure,arrival,period,both_ways,cutoff\n"
    "Rotterdam,Basel,ship,700,Tue,10:00,Fri 08:00,168,,18:00-1\nKöln,Basel,rail,500,,2027-03-15 10:00,,24,x,2\n",
    "settings": "setting,value\nstart,2027-03-15\nstep_hours,2\nhorizon_hours,300\nradius,2\ndate_order,day first\n",
    "disruptions": "terminal,start,end,severity,modes,delay\nKöln,2027-03-16,30,0.5,rail,3\n",
    "shipments": "name,from,to,kg,containers,split,priority,Customer\nA-1,Köln,Basel,9000,2,yes,high,Acme\n",
    "fixed bookings": "shipment,part,from,to,departure\nA-1,2,Köln,Basel,2027-03-15 10:00\n",
}


def damaged(rng, text):
    if rng.random() < 0.3:
        start = rng.randrange(len(text) + 1)
        return text[:start] + rng.choice(ODD) + text[start + rng.choice([0, 1, 5, 500]) :]
    rows = [line.split(",") for line in text.splitlines()] or [[""]]
    row = rng.choice(rows[1:] or rows)
    row[rng.randrange(len(row))] = rng.choice(ODD)
    return "".join(",".join(row) + "\n" for row in rows)


def test_damaged_tables_are_read_or_refused_in_one_line(tmp_path, rounds=300):
    rng, outcomes = random.Random(0), set()
    read(tmp_path, **EXTRA)
    for _ in range(rounds):
        tables = TABLES | {"settings": "setting,value\n", "disruptions": "terminal,start,end\n"}
        tables["fixed bookings"] = "shipment,from,to,departure\n"
        tables |= rng.choice([{}, EXTRA])
        for kind in rng.choices(list(tables), k=rng.randint(1, 2)):
            tables[kind] = damaged(rng, tables[kind])
        try:
            scenario = read(tmp_path, **tables)
            assert (scenario.shipments["size"] > 0).all() and (scenario.network.capacity >= 0).all()
            outcomes.add("read")
        except InputError as error:
            assert str(error).isprintable() and str(error).startswith(str(tmp_path)), tables
            outcomes.add("refused")
    assert outcomes == {"read", "refused"}


def test_damaged_zips_are_read_or_refused_in_one_line(tmp_path, rounds=200):
    path, rng, refused = tmp_path / "network.zip", random.Random(0), 0
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for kind, text in TABLES.items():
            archive.writestr(zipfile.ZipInfo(f"{kind}.csv"), text, zipfile.ZIP_DEFLATED)
    whole = path.read_bytes()
    for _ in range(rounds):
        data = bytearray(whole)
        data[rng.randrange(len(data))] = rng.randrange(256)
        path.write_bytes(data)
        try:
            assert read_scenarios(path)[0].agent_count == 3
        except InputError as error:
            assert str(error).isprintable() and str(tmp_path) in str(error)
            refused += 1
    assert refused > rounds / 2
