"""Logs as vehicles write them and as spreadsheets save them. All but the public files' are made up here."""

from datetime import UTC, datetime
from functools import reduce
from operator import xor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wayseal import Refused
from wayseal.kinds import Sample
from wayseal.telemetry import parse_samples, read_samples
from wayseal.telemetry.faults import DAMAGE

HEADER = "Time,Latitude,Longitude,Speed (km/h),Cargo temp (°C),Door\n"
ROWS = "2027-03-14T09:26:53Z,52.52,-13.405,72,4.5,shut\n2027-03-14T09:26:54Z,52.53,-13.406,36.9,-2,open\n"
CLEAN = HEADER + ROWS
MOMENT = datetime(2027, 3, 14, 9, 26, 53, tzinfo=UTC)
EXPECTED = [
    Sample(MOMENT, 52.52, -13.405, 20.0, {"temperature_c": 4.5}, {"Door": "shut"}),
    Sample(MOMENT.replace(second=54), 52.53, -13.406, 10.25, {"temperature_c": -2.0}, {"Door": "open"}),
]


def read(text, tz=None, **options):
    return parse_samples(text.encode(), tz, **options)


def refusal(text, tz=None, **options):
    with pytest.raises(Refused) as raised:
        read(text, tz, **options)
    return f"{raised.value.code}: {raised.value}"


def timed(*times, title="Time"):
    return f"{title};Speed (m/s)\n" + "".join(f"{time};1\n" for time in times)


def times(text, tz=None, **options):
    return [sample.time for sample in read(text, tz, **options)]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r").rstrip(),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        "sep=;\n" + CLEAN.replace(",", ";").replace(".", ","),
        '"' + CLEAN.replace(",", '","').replace(".", ",").replace("\n", '"\n"')[:-1],
        "# Logger 7, firmware 2\n#\nTrip report,,,,,\n,,,,,\n" + CLEAN + ",,,,,\n\n",
        "# " + CLEAN,
        HEADER + ",-,-,-,-,\n" + ROWS,
        CLEAN.replace(",", ";").replace("36.9", "36,9"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("shut\n", "shut\n# restarted\n" + HEADER),
        "Time,Latitude,Longitude,Speed,Cargo temp,Door\n,deg,deg,km/h,°C,\n" + ROWS,
        "timestamp,gps_lat,LNG,speed_kmh,TemperatureC,Door\n" + ROWS,
        CLEAN.replace("-13", "\u221213").replace(",72,", ",72 km/h,").replace("4.5", "0.45E+01"),
        CLEAN.replace("-13.405", "13.405° W").replace("-13.406", "13.406W").replace("52.52", "52.52 N"),
        HEADER.replace("Longitude", "Longitude,E/W")
        + ROWS.replace("-13.405", "13.405,W").replace("-13.406", "13.406,W"),
        HEADER.replace("Time", "Date,Time (UTC)") + ROWS.replace("2027-03-14T", "14/03/2027,").replace("Z", ""),
        CLEAN + "\0" * 100,
    ],
)
def test_a_table_saved_another_way_gives_the_same_samples(text):
    assert read(text) == EXPECTED


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_named_and_never_guessed(encoding):
    with pytest.raises(Refused, match=f"--encoding {encoding}"):
        parse_samples(CLEAN.encode(encoding))
    assert parse_samples(CLEAN.encode(encoding), encoding=encoding) == EXPECTED


@pytest.mark.parametrize(
    ("title", "cell", "mps"),
    [
        ("Speed (mph)", 100, 44.704),
        ("SOG [kn]", 3600, 1852),
        ("GPS Speed (Meters/second)", 7, 7),
        ("Speed", "36 km/h", 10),
    ],
)
def test_units_come_from_the_header(title, cell, mps):
    assert read(f"Lat,{title}\n1,{cell}\n")[0].speed_mps == mps


def test_cargo_readings_are_converted_and_other_columns_kept():
    (sample,) = read(
        "Lat,Reefer temp 2 (°F),Humidity (%),Weight (t),Engine temp (°C),Speed limit (km/h),Seal,Temp,Note,Note\n"
        "1,41,60,1.5,90.5,50,007,8,=1+1,-\n"
    )
    assert sample.cargo == {"reefer_temperature_2_c": 5, "humidity_pct": 60, "weight_kg": 1500}
    assert sample.speed_mps is None
    assert sample.other == {
        "Engine temp (°C)": 90.5,
        "Speed limit (km/h)": 50,
        "Seal": "007",
        "Temp": 8,
        "Note": "=1+1",
        "Note (column 10)": None,
    }


def test_a_missing_value_is_unknown_and_not_zero():
    samples = read("Time,Lat,Lon,Speed (m/s)\n2027-03-14T09:26:53Z,0,0,0\n-,-,n/a,\n")
    assert samples == [Sample(MOMENT, speed_mps=0), Sample()]


@pytest.mark.parametrize(
    "written",
    [
        "2027-03-14 10:26:53 GMT+01:00",
        "Sun Mar 14 10:26:53 GMT+01:00 2027",
        "2027-03-14T04:26:53 UTC-5",
        "2027-03-14T14:56:53+0530",
        "2027-03-14T09:26:53.000000001Z",
        "3/14/2027 9:26:53 AM +00:00",
        "14.03.2027 09:26:53 UTC",
        "14-Mar-2027 09:26:53,000 Z",
        "1805016413",
        "1805016413000",
    ],
)
def test_a_time_with_its_own_zone_is_never_moved_by_tz(written):
    assert times(timed(written)) == times(timed(written), "Asia/Tokyo") == [MOMENT]


def test_a_local_time_needs_a_zone_and_is_not_taken_for_utc():
    assert refusal(timed("2027-03-14 10:26:53")).startswith("needs-zone: line 2")
    for zone in ("Europe/Berlin", "+01:00", "GMT+1"):
        assert times(timed("2027-03-14 10:26:53"), zone) == [MOMENT]
    assert times(timed("2027-03-14 10:26:53", title="Time (GMT+01:00)"), "Asia/Tokyo") == [MOMENT]
    assert times(timed("2027-03-14 10:26:53", title="Time (Europe/Berlin)")) == [MOMENT]
    assert times(timed("2027-03-14 10:26:53 CET"), "Europe/Berlin") == [MOMENT]
    assert "not unique" in refusal(timed("2027-03-14 10:26:53 CST"))
    assert "Asia/Tokyo was on JST" in refusal(timed("2027-03-14 10:26:53 CET"), "Asia/Tokyo")
    assert refusal(CLEAN, "../Mars").startswith("bad-zone")


def test_the_hours_that_clocks_repeat_and_skip():
    assert "--tz=+0200 or --tz=+0100" in refusal(timed("2027-10-31 02:30", "2027-10-31 02:31"), "Europe/Berlin")
    assert "skipped" in refusal(timed("2027-03-28 02:30"), "Europe/Berlin")
    through = timed(*(f"2027-10-31 {clock}" for clock in ("01:59", "02:10", "02:55", "02:05", "03:00")))
    assert [f"{time:%H:%M}" for time in times(through, "Europe/Berlin")] == [
        "23:59",
        "00:10",
        "00:55",
        "01:05",
        "02:00",
    ]
    swapped = timed(*(f"2027-10-31 {clock}" for clock in ("02:10", "02:12", "02:11")))
    assert refusal(swapped, "Europe/Berlin").startswith("ambiguous-time")
    assert times(timed("2027-10-31 02:30 CET"), "Europe/Berlin")[0].hour == 1


def test_the_order_of_day_and_month_comes_from_the_log_or_the_caller():
    assert "could be 2027-02-01 or 2027-01-02; give --date-order dmy or mdy" in refusal(timed("01/02/2027 10:00Z"))
    assert times(timed("01/02/2027 10:00Z"), date_order="mdy")[0].month == 1
    assert [time.month for time in times(timed("12/02/2027 10:00Z", "13/02/2027 10:00Z"))] == [2, 2]
    assert refusal(timed("13/02/2027 10:00Z", "02/14/2027 10:00Z")).startswith("bad-time: line 3")
    assert refusal(timed("14/03/27 10:00Z")).startswith("ambiguous-date")


def test_the_decimal_mark_comes_from_the_log_or_the_caller():
    log = "Time;Weight (kg)\n2027-03-14T09:26:53Z;12,500\n"
    assert "could be 12.5 or 12500; give --decimal" in refusal(log)
    assert read(log, decimal="point")[0].cargo == {"weight_kg": 12500}
    assert read("Lat;Weight (kg)\n52,520;12.500\n")[0].cargo == {"weight_kg": 12500}
    assert read("Lat;Weight (kg)\n52.520;12.500\n")[0].cargo == {"weight_kg": 12.5}


def test_a_speed_with_no_unit_takes_one_from_the_caller_only():
    assert refusal("Lat,Speed\n1,36\n").startswith("needs-unit: line 2")
    assert read("Lat,Speed\n1,36\n", speed_unit="km/h")[0].speed_mps == 10
    assert read("Lat,Speed (m/s)\n1,36\n", speed_unit="km/h")[0].speed_mps == 36


def test_seconds_since_the_start_are_not_a_date_in_1970():
    assert read(timed("0.5", title="Time (s)")) == [Sample(speed_mps=1, other={"Time (s)": 0.5})]
    assert times("Time (s),UTC,Lat\n0.5,2027-03-14 09:26:53,1\n") == [MOMENT]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN.replace("52.52", "#DIV/0!"), "line 2, column 'Latitude', '#DIV/0!'"),
        (CLEAN.replace("52.53", "5231.8"), "line 3: the latitude 5231.8"),
        (CLEAN.replace("36.9", "36,9"), "line 3 has 7 cells"),
        (CLEAN.replace("36.9", '"1,234"'), "not a number with a decimal point"),
        (CLEAN.replace(",72", ""), "line 2 has 5 cells"),
        (CLEAN.replace(",72,", ",72 mph,"), "'km/h' and 'mph'"),
        (CLEAN.replace("km/h", "furlongs"), "'furlongs'"),
        (CLEAN.replace("Door", "Speed [km/h]"), "columns 4 and 6"),
        (CLEAN.replace("shut", '"shut'), "line 2: a quote"),
        (HEADER + ",,,mph,,\n" + ROWS, "the row of units says 'mph'"),
        (timed("26:53.0"), "no date"),
        (timed("46460.39"), "not a Unix time"),
        (timed("1.80502E+12"), "not a Unix time"),
        (timed("Mar 14 09:26:53Z"), "is not a date"),
        ("", "not-telemetry: the file is empty"),
        ("Date,Customer,Amount\n2027-03-14,Acme,5\n", "not-telemetry"),
        ('{"time": 1, "lat": 2}', "not-telemetry"),
    ],
)
def test_refusals_name_the_cause(text, cause):
    assert cause in refusal(text)


def test_a_row_cut_short_by_a_power_cut_is_left_out_and_noted():
    first, last = read(CLEAN + "2027-03-14T09:26:55Z,52.54,-1")
    assert (first, last.time, last.other[DAMAGE]) == (EXPECTED[0], EXPECTED[1].time, "line 4 is cut short")


def gpx(*points, version="1.1"):
    body = "".join(f'<trkpt lat="52.52" lon="-13.405">{inside}</trkpt>' for inside in points)
    return f'<?xml version="1.0"?>\n<gpx version="{version}"><trk><trkseg>{body}</trkseg></trk></gpx>'


def test_gpx_times():
    assert times(gpx("<time>2027-03-14T09:26:53.123456789Z</time>")) == [MOMENT.replace(microsecond=123456)]
    assert times(gpx("<time>\n 2027-03-14T10:26:53+01:00\n</time>", ""), "Asia/Tokyo") == [MOMENT, None]
    assert refusal(gpx("<time>2027-03-14T10:26:53</time>")).startswith("needs-zone: point 1")
    assert times(gpx("<time>2027-03-14T10:26:53</time>"), "Europe/Berlin") == [MOMENT]
    assert "'2027-13-14T10:26:53Z' is not a time" in refusal(gpx("<time>2027-13-14T10:26:53Z</time>"))


def test_gpx_speeds_and_extensions():
    garmin = '<x:speed xmlns:x="http://www.garmin.com/xmlschemas/TrackPointExtension/v2">8.5</x:speed>'
    for version in ("1.0", "1.1"):
        assert read(gpx("<speed>8.5</speed>", version=version))[0].speed_mps == 8.5
    assert read(gpx(f"<extensions>{garmin}</extensions>"))[0].speed_mps == 8.5
    assert read(gpx('<extensions><y:speed xmlns:y="urn:other">30</y:speed></extensions>')) == [
        Sample(None, 52.52, -13.405, other={"speed": "30"})
    ]
    assert read(gpx("<fix>none</fix>")) == [Sample()]


def test_broken_gpx():
    (sample,) = read(gpx("<ele>5</ele>", "<ele>6</ele>")[:-32])
    assert sample.other == {"elevation": 5, DAMAGE: "the file is cut short after this point"}
    assert "DOCTYPE" in refusal(gpx("").replace("<gpx", '<!DOCTYPE gpx [<!ENTITY a "b">]><gpx'))
    assert "namespaces" in refusal("<gpx" + " xmlns" * 200_000)
    assert "no track" in refusal('<gpx version="1.1"><wpt lat="1" lon="2"/></gpx>')
    assert "latitude" in refusal(gpx("").replace("52.52", "nan"))


def nmea(*sentences):
    return "".join(f"${each}*{reduce(xor, each.encode()):02X}\r\n" for each in sentences)


RMC = "GNRMC,235959.29,A,5231.20,S,01324.30,W,36,90,140327,,,A"
GGA = "GPGGA,000001.00,5231.20,S,01324.30,W,1,08,1.0,34.5,M,,M,,"


def test_nmea_dates_carry_over_midnight():
    first, second = read(nmea(RMC, GGA))
    assert (first.lat, first.lon, first.speed_mps) == pytest.approx((-52.52, -13.405, 18.52))
    assert [f"{sample.time:%d %T.%f}" for sample in (first, second)] == ["14 23:59:59.290000", "15 00:00:01.000000"]
    assert read(nmea(GGA))[0].other == {"elevation": 34.5, "satellites": 8, "time of day": "00:00:01Z"}


@pytest.mark.parametrize(
    "void",
    [RMC.replace(",A,", ",V,"), GGA.replace(",1,08", ",0,00"), "GPGLL,0000.00,N,00000.00,E,120000,V,N", RMC[:-1] + "N"],
)
def test_a_void_fix_has_no_position(void):
    (sample,) = read(nmea(void))
    assert (sample.lat, sample.lon, sample.speed_mps) == (None, None, None)


@pytest.mark.parametrize(
    "damaged",
    [
        nmea(GGA).replace("5231", "5331"),
        nmea(GGA)[:30],
        nmea(f"GPZDA,120000,1,1,{10**30},0,0"),
        nmea(GGA.replace(",S,", ",,")),
    ],
)
def test_a_damaged_sentence_is_left_out_and_noted(damaged):
    (sample,) = read(nmea(RMC) + damaged)
    assert sample.other[DAMAGE] == "line 2 is malformed or fails its checksum"


@given(
    st.sampled_from([CLEAN, gpx("<ele>5</ele><time>2027-03-14T09:26:53Z</time>"), nmea(RMC, GGA).replace("*", ",")]),
    st.lists(st.tuples(st.integers(0, 200), st.integers(0, 4), st.text(',;:."+-#<>$*\n\0 09eTZé²', max_size=4))),
)
def test_a_mangled_log_is_refused_or_gives_valid_samples(text, edits):
    for start, length, replacement in edits:
        text = text[:start] + replacement + text[start + length :]
    try:
        samples = read(text, "Europe/Berlin")
    except Refused:
        return
    assert [Sample.decode(sample.encode()) for sample in samples] == samples


def test_the_public_logs(data):
    highway = read_samples(data / "telemetry/comma2k19-highway.csv")
    assert (len(highway), highway[0].time.isoformat()) == (579, "2018-08-02T16:14:48.299000+00:00")
    assert (highway[0].lat, highway[0].lon, highway[0].speed_mps) == (37.7209977, -122.4723053, 8.07)
    drive = read_samples(data / "telemetry/around-visnjan-with-car.gpx")
    assert (len(drive), drive[0].lat, drive[0].time.isoformat()) == (104, 45.273518851, "2020-12-18T06:15:50+00:00")
    fixes = read_samples(data / "telemetry/bt451.log")
    assert all(55 < fix.lat < 56 and fix.time.year == 2009 and DAMAGE not in fix.other for fix in fixes)
    assert fixes[-1].speed_mps == pytest.approx(59.802 / 3.6, abs=0.01)
    for other in ("telemetry/savvycan-candump.log", "video/dashcam-highway.mp4"):
        with pytest.raises(Refused, match="not a GPX or NMEA log"):
            read_samples(data / other)


def test_the_command(cli, tmp_path):
    (file := tmp_path / "trip.txt").write_text(timed("14/03/2027 10:26:53"))
    assert cli("telemetry", "read", file, fails=True)["error"]["code"] == "needs-zone"
    (sample,) = cli("telemetry", "read", file, "--tz", "Europe/Berlin")["samples"]
    assert [sample[key] for key in ("time", "lat", "lon", "speed_mps")] == ["2027-03-14T09:26:53Z", None, None, 1]


@pytest.mark.parametrize(
    "log",
    [
        "t,lat,lon,v (m/s)\n1805016413,52.52,13.405,20",
        "ISO Time,Latitude,Longitude,KPH\n2027-03-14T09:26:53Z,52.52,13.405,72",
        "Time UTC+1,lat,lon,km/h\n14.03.2027 10:26:53,52.52,13.405,72",
        "loggingTime(txt),locationLatitude(WGS84),locationLongitude(WGS84),locationSpeed(m/s)\n"
        "2027-03-14 10:26:53.000 +0100,52.52,13.405,20",
        '"Date Time, GMT+01:00",lat,lon,"Speed, km/h (S/N: 1)"\n03/14/2027 10:26:53 AM,52.52,13.405,72',
        "date,time (UTC),lat,lon,speed_mps\n20270314,092653,52.52,13.405,20",
        "time,lat,lon,Speed (OBD)(km/h),GPS Speed (m/s)\n1805016413,52.52,13.405,-,20",
    ],
)
def test_other_loggers_names_lose_no_time_or_speed(log):
    (sample,) = parse_samples(log.encode())
    assert (sample.time.timestamp(), sample.lat, sample.lon, sample.speed_mps) == (1805016413, 52.52, 13.405, 20)


def test_an_unusual_column_is_a_time_only_if_it_holds_one_and_has_no_rival():
    for log in (b"t,lat,lon\n0.5,1,2", b"start time,end time,lat,lon\n1805016413,1805016499,1,2"):
        assert parse_samples(log)[0].time is None
    with pytest.raises(Refused, match="a spreadsheet"):
        parse_samples(b"time,lat,lon\n1.80502E+12,1,2")
