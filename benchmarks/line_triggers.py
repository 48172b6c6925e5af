"""Triggers over MQTT with the broker restarted midway, and the time from a PLC's trigger to its result over Modbus.

Usage: python benchmarks/line_triggers.py BUNDLE [TRIGGERS]

The camera is a 25 fps RTSP stream. MQTT triggers come ten a second, whether or not the broker is up.
"""

import itertools
import sys
import tempfile
import time
from collections import Counter
from datetime import datetime
from pathlib import Path

import numpy as np
from pymodbus.client import ModbusTcpClient

from line_rig import Broker, EdgeRun, Peer, RtspServer, every_output, picture, was_inspected

PERIOD_S, OUTAGE, READY, VALID, PART = 0.1, 10, 1, 4, 112


def over_mqtt(run, broker, peer, count):
    run.until(lambda: peer.status.get("ready"))
    sent = {}
    for number, moment in zip(range(count), itertools.count(time.monotonic(), PERIOD_S)):
        time.sleep(max(moment - time.monotonic(), 0))
        sent[f"m{number}"] = time.time()
        peer.trigger(part=f"m{number}", time=sent[f"m{number}"])
        if number == count // 2:
            broker.stop()
        if number == min(count // 2 + OUTAGE, count - 1):
            broker.start()
    run.until(lambda: len(peer.results) >= count, 60)
    results = peer.results
    inspected = list(filter(was_inspected, results))
    taken = {each["part"]: datetime.fromisoformat(each["time"].replace("Z", "+00:00")) for each in inspected}
    early = sum(moment.timestamp() + 0.001 < sent[part] for part, moment in taken.items())
    right = Counter(each["part"] for each in results) == Counter(list(sent))
    print(f"MQTT: {count} triggers, {len(results)} results, each id once: {right}; frames from before theirs: {early}")
    print(f"  {len(results) - len(inspected)} not inspected, with the broker down for {OUTAGE} triggers")


def over_modbus(run, port, count):
    times, wrong, start = [], 0, len(run.results)
    with ModbusTcpClient("127.0.0.1", port=port) as plc:
        run.until(lambda: plc.read_holding_registers(100).registers[0] & READY)
        for number in range(1, count + 1):
            time.sleep(number % 10 * 0.004)  # So that triggers fall at each phase of the camera's frames.
            began = time.perf_counter()
            plc.write_registers(0, [1, 0, *divmod(number, 2**16)])
            while not (registers := plc.read_holding_registers(100, count=14).registers)[0] & VALID:
                time.sleep(0.002)
            times.append(1000 * (time.perf_counter() - began))
            wrong += tuple(registers[PART - 100 :]) != divmod(number, 2**16)
            plc.write_register(0, 0)
    run.until(lambda: len(run.results) >= start + count)
    inspected = list(filter(was_inspected, run.results[start:]))
    print(f"Modbus: {count} triggers, {wrong} wrong ids, {count - len(inspected)} not inspected")
    spread = "median {:.1f}, 99% {:.1f}, maximum {:.1f} ms".format(*np.percentile(times, [50, 99, 100]))
    print(f"  Trigger to result: {spread}; inference {np.median([each['latency_ms'] for each in inspected]):.1f} ms")


def main(bundle, count=1000):
    with (
        tempfile.TemporaryDirectory() as folder,
        RtspServer(folder, picture(bundle)) as server,
        Broker(Path(folder) / "broker") as broker,
        Peer(broker) as peer,
    ):
        settings = every_output(broker)
        with EdgeRun(bundle, folder, cameras=server.url, trigger="request", **settings) as run:
            over_mqtt(run, broker, peer, int(count))
            over_modbus(run, settings["outputs"]["modbus"]["port"], int(count))


if __name__ == "__main__":
    main(*sys.argv[1:])
