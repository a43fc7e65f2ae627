"""GPX tracks. Waypoints and routes are plans, not a log, and are left out."""

import math
import re
from datetime import datetime, tzinfo

import gpxpy
from gpxpy.gpx import GPXException, GPXTrackPoint

from wayseal.kinds import Sample
from wayseal.telemetry.clock import Stamp, in_utc, read_stamps
from wayseal.telemetry.faults import at, check_position, note_damage
from wayseal_protocol.errors import Refused

MAX_NAMESPACES = 100
_TIME = re.compile(r"<time>([^<]+)</time>")
_SPEED = re.compile(r"(\{[^}]*(garmin\.com/xmlschemas/TrackPointExtension|osmand\.net)[^}]*\})?speed")
"""The extensions that give metres a second, as GPX itself does."""
_KEPT = ("elevation", "course", "satellites", "horizontal_dilution", "name", "comment", "description")


def _with_plain_time(element: re.Match[str]) -> str:
    """gpxpy reads a time that it does not know, or that has spaces around it, as no time at all."""
    if not element[1].strip():
        return ""
    (stamp,) = read_stamps([("<time>", element[1])], "", None)
    if stamp.abbreviation:
        raise Refused("bad-time", f"<time>: GPX has no zone called {stamp.abbreviation}")
    return f"<time>{stamp.moment.isoformat()}</time>"


def _sample(point: GPXTrackPoint, time: datetime | None) -> Sample:
    other = {name: value for name in _KEPT if (value := getattr(point, name)) is not None}
    speed = point.speed
    for element in (each for extension in point.extensions for each in extension.iter()):
        if text := (element.text or "").strip():
            if _SPEED.fullmatch(element.tag):
                speed = float(text)
            else:
                other[element.tag.rpartition("}")[2]] = text
    if any(isinstance(value, float) and not math.isfinite(value) for value in (speed, *other.values())):
        raise Refused("bad-number", "a value is not a finite number")
    check_position(point.latitude, point.longitude)
    if point.type_of_gpx_fix == "none" or point.latitude == point.longitude == 0:
        return Sample(time, other=other)
    return Sample(time, point.latitude, point.longitude, speed, other=other)


def read_gpx(text: str, zone: tzinfo | None) -> list[Sample]:
    if "<!DOCTYPE" in text:
        raise Refused("bad-gpx", "GPX has no <!DOCTYPE>, and one could expand without bound")
    # gpxpy's time grows with the square of the namespaces, and of the words that only look like one.
    names = re.findall(r"\sxmlns[^\s=]{0,64}=?", text)
    if len(set(names)) + sum(not name.endswith("=") for name in names) > MAX_NAMESPACES:
        raise Refused("bad-gpx", f"the file has more than {MAX_NAMESPACES} XML namespaces")
    whole, end, _ = text.rpartition("</trkpt>")
    is_cut = bool(end) and "</gpx>" not in text[len(whole) :]
    if is_cut:
        text = f"{whole}</trkpt></trkseg></trk></gpx>"
    try:
        # Many loggers put GPX 1.0's <speed> into 1.1. All that 1.1 adds to a point is its extensions.
        version = None if "<extensions" in text else "1.0"
        tracks = gpxpy.parse(_TIME.sub(_with_plain_time, text.strip()), version).tracks
        points = [point for track in tracks for segment in track.segments for point in segment.points]
        if not tracks:
            raise Refused("not-telemetry", "this GPX file has no track; waypoints and routes are not a log")
        stamps = [Stamp(f"point {n}", point.time) for n, point in enumerate(points, 1) if point.time]
        times, samples = iter(in_utc(stamps, zone)), []
        for number, point in enumerate(points, 1):
            with at(f"point {number}"):
                samples.append(_sample(point, next(times) if point.time else None))
    except (GPXException, ValueError, RecursionError) as error:
        raise Refused("bad-gpx", f"this is not valid GPX: {str(error)[:200]}") from None
    if is_cut:
        note_damage(samples, len(samples), "the file is cut short after this point")
    return samples
