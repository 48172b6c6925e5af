"""Drives Aravis's emulated GigE camera over real UDP. test_genicam.py runs it in a network namespace of its own."""

import ctypes
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_double, c_size_t, c_uint32, c_void_p
from pathlib import Path

import numpy as np

from edge_runtime.cameras.aravis import library_path
from edge_runtime.cameras.opening import open_feed
from edge_runtime.cameras.settings import CameraSettings

arv = ctypes.CDLL(library_path())
for name in ("fake_camera_new", "gv_fake_camera_new_full", "gv_fake_camera_get_fake_camera", "buffer_get_data"):
    getattr(arv, f"arv_{name}").restype = c_void_p
arv.arv_fake_camera_get_genicam_xml.restype = ctypes.c_char_p

EXPOSURE, TRIGGER_SOURCE, SOFTWARE_TRIGGER, RATIOS = 0x120, 0x304, 0x30C, 0x400
MONO_12P = '<EnumEntry Name="Mono12p"><Value>17563719</Value></EnumEntry>'
WHITE_BALANCE = f"""
<Enumeration Name="BalanceRatioSelector"><EnumEntry Name="Red"><Value>0</Value></EnumEntry>
<EnumEntry Name="Blue"><Value>1</Value></EnumEntry><pValue>Colour</pValue></Enumeration>
<Integer Name="Colour"><Value>0</Value></Integer>
<FloatReg Name="BalanceRatio"><Address>{RATIOS}</Address><pIndex Offset="4">Colour</pIndex><Length>4</Length>
<AccessMode>RW</AccessMode><pPort>Device</pPort><Endianess>BigEndian</Endianess></FloatReg>
"""


class Emulator:
    """Every 12-bit pixel of its nth frame is 3000 + n."""

    def __init__(self, folder):
        xml = arv.arv_fake_camera_get_genicam_xml(c_void_p(arv.arv_fake_camera_new(b"1")), byref(c_size_t())).decode()
        xml = xml.replace('<EnumEntry Name="Mono8"', MONO_12P + '<EnumEntry Name="Mono8"')
        path = Path(folder, "camera.xml")
        path.write_text(xml.replace("</RegisterDescription>", WHITE_BALANCE + "</RegisterDescription>"))
        self.device = c_void_p(arv.arv_gv_fake_camera_new_full(b"127.0.0.1", b"GV01", bytes(path)))
        self.camera, self.count = c_void_p(arv.arv_gv_fake_camera_get_fake_camera(self.device)), 0
        self._fill = ctypes.CFUNCTYPE(None, c_void_p, c_void_p, c_uint32, c_uint32, c_uint32)(self.fill)
        arv.arv_fake_camera_set_fill_pattern(self.camera, self._fill, None)

    def fill(self, buffer, *_):
        size, value = arv.arv_fake_camera_get_payload(self.camera), 3000 + self.count
        pair = (value | value << 12).to_bytes(3, "little")
        ctypes.memmove(arv.arv_buffer_get_data(c_void_p(buffer), None), pair * (size // 3), size // 3 * 3)
        self.count += 1

    def register(self, address):
        value = c_uint32()
        arv.arv_fake_camera_read_register(self.camera, address, byref(value))
        return value.value

    def pulse(self, lost_packets=0.0):
        """It has no wire, so its software trigger stands in for one."""
        arv.g_object_set(self.device, b"gvsp-lost-ratio", c_double(lost_packets), None)
        count = self.count
        arv.arv_fake_camera_write_register(self.camera, TRIGGER_SOURCE, 1)
        arv.arv_fake_camera_write_register(self.camera, SOFTWARE_TRIGGER, 1)
        while self.count == count:
            time.sleep(0.005)
        time.sleep(0.1)

    def unplug(self):
        arv.g_object_unref(self.device)


def main(folder):
    assert not subprocess.check_output(["ip", "address", "show", "up"]), "This is not a new network namespace."
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    emulator = Emulator(folder)
    settings = {"width": 320, "height": 128, "pixel_format": "Mono12p", "exposure_us": 1234, "trigger_line": "Line0"}
    with open_feed(CameraSettings("genicam:127.0.0.1", white_balance=(1.5, 2.25), **settings), must_open=True) as feed:
        assert not feed.live
        assert all(control.taken for control in feed.controls), feed.controls
        assert np.uint32([emulator.register(RATIOS), emulator.register(RATIOS + 4)]).view("f4").tolist() == [1.5, 2.25]
        second = ThreadPoolExecutor().submit(open_feed(CameraSettings("genicam:127.0.0.1"), must_open=True).__enter__)
        assert feed.read(2.5) is None  # Longer than a live camera may be silent.

        losses = (0, 0, 1, 1, 0, 0.5, 0, 0)
        for share in losses:
            emulator.pulse(share)
        frames = [feed.read(30) for _ in losses]
        assert [frame.number for frame in frames] == list(range(8)), frames
        assert [frame.taken for frame in frames] == sorted(frame.taken for frame in frames)
        for frame, share in zip(frames, losses, strict=True):
            if share:
                assert (frame.pixels, frame.fault, "was lost" in frame.reason) == (None, False, True), frame
            else:
                assert (frame.pixels.shape, frame.bits) == ((128, 320), 12), frame
                assert (frame.pixels == 3000 + frame.number).all(), frame

        assert "another program" in str(second.exception(60))

        emulator.unplug()
        assert feed.read(30).fault
        emulator = Emulator(folder)
        while feed.fault:
            feed.read(0.1)
        assert emulator.register(EXPOSURE) == 1234
        emulator.pulse()
        assert feed.read(30).pixels.shape == (128, 320)


if __name__ == "__main__":
    main(sys.argv[1])
