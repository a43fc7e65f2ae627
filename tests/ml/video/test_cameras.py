"""Network cameras, played by small servers on loopback."""

import io
import re
import socket
import struct
import threading
from contextlib import contextmanager, suppress
from itertools import count, islice
from types import SimpleNamespace

import av
import pytest

from tests.ml.video.footage import brightness, film, pictures
from wayseal_ml.video import source as source_module
from wayseal_ml.video.clips import encode_clip
from wayseal_ml.video.source import open_source

SDP = "v=0\r\ns=cabin\r\nt=0 0\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\na=control:video\r\n"


@contextmanager
def camera(serve):
    """Takes one connection."""

    def run():
        with listener.accept()[0] as connection, connection.makefile("rb") as requests, suppress(ConnectionError):
            serve(connection, requests)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=run, daemon=True).start()
        yield f"127.0.0.1:{listener.getsockname()[1]}"


def next_request(requests):
    lines = []
    while (line := requests.readline()).strip():
        lines.append(line)
    return b"".join(lines).decode("latin-1")


def rtp(path):
    """One NAL unit a packet, framed for RTSP's own connection."""
    numbers = count()
    with av.open(path) as container:
        for place, packet in enumerate(container.demux()):
            for unit in re.split(b"\0?\0\0\1", bytes(packet))[1:]:
                body = struct.pack(">BBHII", 0x80, 96, next(numbers), place * 9000, 1) + unit
                yield b"$\0" + struct.pack(">H", len(body)) + body


def test_an_rtsp_camera_gives_timed_frames_and_clips(tmp_path):
    path = film(tmp_path / "a.h264", [n / 25 for n in range(100)], options={"bf": "0"})

    def serve(connection, requests):
        while number := re.search(r"CSeq: \d+", request := next_request(requests)):
            body = SDP if request.startswith("DESCRIBE") else ""
            headers = f"{number[0]}\r\nSession: 1\r\nTransport: RTP/AVP/TCP;interleaved=0-1\r\n"
            if not request.startswith("TEARDOWN"):
                connection.sendall(f"RTSP/1.0 200 OK\r\n{headers}Content-Length: {len(body)}\r\n\r\n{body}".encode())
            if request.startswith("PLAY"):
                connection.sendall(b"".join(rtp(path)))

    with camera(serve) as address, open_source(f"rtsp://{address}/cabin", keep_s=3) as source:
        frames = list(islice(source.frames(), 60))
        stretch = source.cut(frames[40].time_s, frames[50].time_s)
    assert [each.time_s for each in frames] == pytest.approx([n / 10 for n in range(60)], abs=0.01)
    assert [brightness(each.picture) for each in frames] == list(map(brightness, pictures(path)[:60]))
    assert encode_clip(stretch, io.BytesIO()).frames == 11


def test_an_mjpeg_camera_is_timed_by_arrival(tmp_path, monkeypatch):
    monkeypatch.setattr(source_module, "time", SimpleNamespace(monotonic=count(1000, 0.2).__next__))
    with av.open(film(tmp_path / "a.avi", codec="mjpeg", pixel_format="yuvj420p")) as container:
        jpegs = [bytes(each) for each in container.demux() if each.size]

    def serve(connection, requests):
        next_request(requests)
        connection.sendall(b"HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace; boundary=cut\r\n\r\n")
        for jpeg in jpegs:
            connection.sendall(
                b"--cut\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%s\r\n" % (len(jpeg), jpeg)
            )

    with camera(serve) as address, open_source(f"http://{address}/") as source:
        assert [each.time_s for each in islice(source.frames(), 40)] == pytest.approx([n / 5 for n in range(40)])
