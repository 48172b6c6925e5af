"""The Modbus output: pymodbus in a thread of its own, in front of the handshake."""

import asyncio
import contextlib
import logging
import socket
import threading
import time
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path
from typing import Any

from pymodbus.constants import ExcCodes
from pymodbus.server import ModbusTcpServer
from pymodbus.server.requesthandler import ServerRequestHandler
from pymodbus.simulator import DataType, SimData, SimDevice

from edge_galleries.errors import InputError
from edge_runtime.inspector import Inspector
from edge_runtime.line.contract import Line, Outcome, Shot
from edge_runtime.line.defect_words import defect_labels
from edge_runtime.outputs.faults import LOSS_SHOWS_S, Faults
from edge_runtime.outputs.modbus.handshake import Handshake
from edge_runtime.outputs.modbus.numbers import extend_numbers, missing, normalised, read_numbers
from edge_runtime.outputs.modbus.registers import BLOCK, CONTROL, INPUTS
from edge_runtime.outputs.settings import ModbusSettings, locate
from edge_runtime.outputs.worker import FLUSH_S, Worker

# A client's mistakes are answered over the wire. Without a handler, each would also be printed.
logging.getLogger("pymodbus").addHandler(logging.NullHandler())

FAREWELL_S = 0.5  # A PLC keeps what it last read, so it is given time to read that the station has stopped.
_COILS, _DISCRETE_INPUTS = (1, 5, 15), 2  # Function codes.
_MOST_CAMERAS = 32


class _Connection(ServerRequestHandler):
    def connection_made(self, transport: Any) -> None:
        # A PLC that loses power never closes its connection.
        transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        super().connection_made(transport)

    def callback_data(self, data: bytes, addr: Any = None) -> int:
        # pymodbus would skip the headers of a web page's POST to this port, and then obey its body.
        if any(data[2:4]):
            self.close()
            return len(data)
        return super().callback_data(data, addr)


class _Server(ModbusTcpServer):
    def callback_new_connection(self) -> ServerRequestHandler:
        return _Connection(self, None, None, None)


def _names(inspector: Inspector) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Defects are numbered among the labels, so an older station that shares the file can still read it."""
    return tuple(dict.fromkeys((*inspector.labels, *defect_labels(inspector)))), inspector.grades


class Modbus:
    name = "modbus"

    def __init__(self, settings: ModbusSettings, line: Line, folder: Path) -> None:
        self._settings, self._line = settings, line
        self._handshake = Handshake(settings, line)
        self._numbers_file = locate(folder, settings.numbers_file)
        self._faults = Faults(self.name)
        self._numberer = Worker(
            self._number, self._faults, f"New names read as 0 until {settings.numbers_file} has them"
        )
        self._numbering = threading.Lock()
        self._listening: Future[_Server] = Future()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve()), name="modbus", daemon=True)

    @property
    def fault(self) -> str | None:
        self._numberer.check()
        return self._faults.current

    def send(self, outcome: Outcome) -> None:
        # A request has its deadline. Otherwise a PLC takes a result for that of the part that is there now.
        self._handshake.show(outcome if self._line.takes_requests else Outcome(tuple(map(self._fresh, outcome.shots))))

    def expect(self, inspector: Inspector) -> None:
        if not self._settings.numbers:
            with contextlib.suppress(OSError):  # The numberer meets it too, and reports it.
                self._extend(*_names(inspector))

    def __enter__(self) -> "Modbus":
        fixed = self._settings.numbers
        self._handshake.numbers = normalised(fixed) if fixed else read_numbers(self._numbers_file)
        with contextlib.suppress(OSError):  # The numberer meets it too, and reports it.
            self._number()
        self._thread.start()
        self._listening.result()
        self._numberer.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._handshake.stop()
        server = self._listening.result()
        if server.active_connections:
            time.sleep(FAREWELL_S)
        server.loop.call_soon_threadsafe(server.serving.set_result, True)
        self._thread.join(FLUSH_S)
        self._numberer.stop()

    def _fresh(self, shot: Shot) -> Shot:
        if (shot.result.age_ms or 0) <= self._settings.max_age_ms:
            return shot
        self._faults.report("late", "Results are older than max_age_ms, so they read as not_inspected.", LOSS_SHOWS_S)
        blank = replace(shot.result, confidence=None, roughness=None, anomaly=None, defects=None)
        return Shot(replace(blank, status="not_inspected", verdict="fail"), None)

    def _number(self) -> None:
        """Again and again, so that a number that could not be saved is given once it can be."""
        labels, grades = _names(self._line.inspector)
        if not (unnumbered := missing(self._handshake.numbers, labels, grades)):
            self._faults.clear("numbers")
        elif self._settings.numbers:
            self._faults.report(
                "numbers", f"These read as 0, because `numbers` lacks them: {', '.join(unnumbered[:10])}."
            )
        else:
            self._extend(labels, grades)

    def _extend(self, labels: tuple[str, ...], grades: tuple[str, ...]) -> None:
        with self._numbering:
            if missing(known := self._handshake.numbers, labels, grades):
                self._handshake.numbers = extend_numbers(self._numbers_file, known, labels, grades)

    async def _serve(self) -> None:
        host, port = self._settings.host, self._settings.port
        try:
            server = _Server(self._device(), address=(host, port))
            if not await server.listen():
                raise InputError(
                    f"Modbus cannot listen on {host}:{port}: the port is taken or needs privileges, "
                    "or the address is not this computer's."
                )
        except Exception as error:
            self._listening.set_exception(error)
            return
        self._listening.set_result(server)
        await server.serving
        await server.shutdown()

    def _device(self) -> SimDevice:
        coils, inputs = ([SimData(0, values=[False] * 16, datatype=DataType.BITS)] for _ in range(2))
        holding, read_only = ([SimData(0, BLOCK * (2 + _MOST_CAMERAS), 0, DataType.REGISTERS)] for _ in range(2))
        return SimDevice(0, (coils, inputs, holding, read_only), action=self._access)  # Id 0 answers to any unit id.

    async def _access(
        self, function: int, start: int, address: int, count: int, registers: list[int], values: list[Any] | None
    ) -> ExcCodes | None:
        """pymodbus calls it before each read and write. Its own `registers` are only where a read is put."""
        handshake = self._handshake
        if values is not None:
            if function in _COILS:
                values = [handshake.inputs[CONTROL] & ~1 | bool(values[0])] if address == 0 else []
            if address + len(values) > INPUTS:
                return ExcCodes.ILLEGAL_ADDRESS
            return None if handshake.write(address, values) else ExcCodes.ILLEGAL_VALUE
        if function in _COILS:
            registers[0] = handshake.inputs[CONTROL] & 1
        elif function == _DISCRETE_INPUTS:
            registers[0] = handshake.read(range(1, 2))[0]
        else:
            blocks = range(address // BLOCK, (address + count - 1) // BLOCK + 1)
            registers[blocks.start * BLOCK : blocks.stop * BLOCK] = handshake.read(blocks)
        return None
