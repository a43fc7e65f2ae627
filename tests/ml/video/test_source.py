import socket
import ssl
import threading
from fractions import Fraction
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import pairwise
from pathlib import Path
from urllib.request import urlopen

import av
import numpy as np
import pytest

from tests.ml.video.footage import film, picture
from wayseal import Refused, Unavailable
from wayseal_ml.video import history, opening
from wayseal_ml.video.source import open_source
from wayseal_node.server import tls


def read(source):
    with open_source(source) as opened:
        return list(opened.frames())


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_frames_are_upright(tmp_path, degrees, mirrored):
    frame = read(film(tmp_path / "a.mp4", [0], turn=(degrees, mirrored)))[0]
    expected = np.rot90(picture(0), degrees // 90)[:, :: -1 if mirrored else 1]
    assert frame.size == expected.shape[1::-1]
    assert abs(frame.rgb().astype(int) - expected).mean() < 4
    assert frame.rgb((32, 20)).shape == (20, 32, 3)
    assert frame.grey((32, 20)).shape == (20, 32)


@pytest.mark.parametrize("pixel_format", ["yuv420p", "yuvj420p", "yuv420p10le", "gray"])
@pytest.mark.parametrize("level", [0, 255])
def test_black_and_white_come_out_at_full_range(tmp_path, pixel_format, level):
    plain = np.full((96, 160, 3), level, np.uint8)
    frame = read(film(tmp_path / "a.mp4", [0], pixel_format=pixel_format, draw=lambda *_: plain))[0]
    assert [frame.grey().mean(), frame.rgb().mean()] == pytest.approx([level, level], abs=3)


def test_wide_pixels_are_shown_wide(tmp_path):
    assert read(film(tmp_path / "a.mp4", [0], aspect=Fraction(2)))[0].rgb().shape == (96, 320, 3)


def test_time_runs_on_where_two_recordings_are_joined(tmp_path):
    (tmp_path / "joined.ts").write_bytes(film(tmp_path / "a.ts").read_bytes() * 2)
    assert [each.time_s for each in read(tmp_path / "joined.ts")] == pytest.approx([n / 25 for n in range(100)])


@pytest.mark.parametrize("name", ["concat:a.mp4", "pipe:0", "50% %d.mp4", "-ü #1?.mp4", "no-suffix"])
def test_a_name_is_only_a_name(tmp_path, monkeypatch, name):
    film(tmp_path / "made.mp4", [0, 0.04]).rename(tmp_path / name)
    monkeypatch.chdir(tmp_path)
    assert len(read(name)) == 2


@pytest.fixture
def server(tmp_path):
    """Serves the test's folder on loopback, and notes what is asked for. `?stall` sends a file and then nothing."""
    done = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            served.asked.append(self.path)
            name, _, query = self.path[1:].partition("?")
            contents = (tmp_path / name).read_bytes()
            self.send_response(200)
            if query != "stall":
                self.send_header("Content-Length", str(len(contents)))
            self.end_headers()
            self.wfile.write(contents)
            if query == "stall":
                done.wait()

    served = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    served.asked, served.address = [], f"127.0.0.1:{served.server_port}"
    threading.Thread(target=served.serve_forever, args=(0.01,)).start()
    yield served
    done.set()
    served.shutdown()
    served.server_close()


@pytest.mark.parametrize("name", ["list.m3u8", "list.mp4"])
def test_a_playlist_is_not_followed(tmp_path, server, name):
    film(tmp_path / "a.ts")
    hls = "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n{}\n#EXT-X-ENDLIST\n"
    for text in (hls.format("a.ts"), hls.format(f"http://{server.address}/a.ts"), "ffconcat version 1.0\nfile a.ts\n"):
        (tmp_path / name).write_text(text)
        for source in (tmp_path / name, f"http://{server.address}/{name}"):
            with pytest.raises(Refused, match="playlists"):
                read(source)
    assert set(server.asked) == {f"/{name}"}


def test_a_stream_is_read_and_its_password_is_not_repeated(tmp_path, server):
    film(tmp_path / "a.ts")
    with open_source(f"http://driver:secret@{server.address}/a.ts?token=secret") as source:
        assert (source.is_live, source.name) == (True, f"http://{server.address}")
        assert len(list(source.frames())) == 50


def test_a_stream_that_falls_silent_is_lost_and_its_past_can_still_be_cut(tmp_path, server, monkeypatch):
    monkeypatch.setattr(opening, "SILENCE_LIMIT_S", 2)
    film(tmp_path / "a.mkv", [n / 25 for n in range(400)])
    with open_source(f"http://{server.address}/a.mkv?stall", keep_s=3) as source:
        with pytest.raises(Unavailable, match=r"lost http://127.* silent"):
            list(source.frames())
        assert len(list(source.cut(14, 15).frames())) == 26


def test_a_stream_with_a_certificate_that_nobody_vouches_for_is_refused(tmp_path, server):
    film(tmp_path / "a.ts")
    context = tls.new_context()
    tls.load_key(context, "camera", bytes(32))
    server.socket = context.wrap_socket(server.socket, server_side=True)
    with urlopen(f"https://{server.address}/a.ts", context=ssl._create_unverified_context()) as response:
        assert response.read() == (tmp_path / "a.ts").read_bytes()
    with pytest.raises(Unavailable, match="cannot open https"):
        read(f"https://{server.address}/a.ts")


def test_a_stream_that_is_not_there():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(Unavailable, match="Connection refused") as raised:
            read(f"rtsp://driver:secret@127.0.0.1:{unused.getsockname()[1]}/cabin")
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize(
    ("source", "message"),
    [("file:///a.mp4", "cannot read file://"), ("rtsp://", "no valid host"), (Path(), "neither a regular file")],
)
def test_what_is_no_source(source, message):
    with pytest.raises(Refused, match=message):
        read(source)


def test_a_device_that_is_no_camera():
    with pytest.raises(Unavailable, match="as a camera"):
        read("/dev/null")


def test_history_is_bounded_in_bytes(tmp_path, monkeypatch):
    monkeypatch.setattr(history, "MAX_HISTORY_BYTES", 10 * 160 * 96 * 3 // 2)
    with open_source(film(tmp_path / "a.nut", codec="rawvideo"), keep_s=60) as source:
        list(source.frames())
        assert [each.index for each in source.cut(0, 60).frames()] == list(range(40, 50))


@pytest.mark.parametrize("name", ["a.mkv", "a.ts", "a.avi"])
def test_garbled_files_give_rising_frames_or_a_refusal(tmp_path, name):
    whole = film(tmp_path / name, sound=[("mp3", 44100, "mono")]).read_bytes()
    random, noticed = np.random.default_rng(0), 0
    for _ in range(40):
        garbled = np.frombuffer(whole, np.uint8).copy()
        garbled[random.integers(len(whole), size=40)] = random.integers(256, size=40)
        (tmp_path / name).write_bytes(garbled.tobytes())
        try:
            with open_source(tmp_path / name, keep_s=5) as source:
                times = [each.time_s for each in source.frames()]
            assert all(a < b for a, b in pairwise(times))
            noticed += source.damage is not None
        except Refused:
            noticed += 1
    assert noticed > 20


def test_sound_alone_is_no_video(tmp_path):
    with av.open(tmp_path / "a.m4a", "w") as container:
        track = container.add_stream("aac", 8000, layout="mono")
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000), np.float32), "fltp", "mono")
        silence.sample_rate = 8000
        container.mux(track.encode(silence) + track.encode(None))
    with pytest.raises(Refused, match="holds no video"):
        read(tmp_path / "a.m4a")
