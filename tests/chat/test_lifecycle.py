"""Loading, releasing, cancelling and exiting."""

import asyncio
import itertools
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import dspy
import pytest

from telemath import backends
from telemath.backends.converted import prefer
from telemath.dspy.lm import local_lm
from telemath.engine import chat
from telemath.engine.chat import Message, Request, Settings, generation
from telemath.engine.job import Job
from telemath.errors import InputError, TelemathError
from telemath.langchain import ChatTSAR
from telemath.quant.source import find_source
from tests.conftest import SMALL_MODEL

LONG = " ".join(map(str, range(400)))


@pytest.fixture
def held(scripted, monkeypatch):
    """A model that would write a long reply, but makes only its first pass until the test is over."""
    model = scripted(LONG)
    backend, submit, forward = model.runner.backend, model.runner.submit, model.runner.backend.forward
    model.jobs, model.futures, model.started = [], [], threading.Event()

    def record(job):
        model.jobs.append(job)
        model.futures.append(submit(job))
        return model.futures[-1]

    def once(runs):
        logits = forward(runs)
        if not model.started.is_set():
            model.first_cache = runs[0].cache
            backend.gate.clear()
            model.started.set()
        return logits

    monkeypatch.setattr(model.runner, "submit", record)
    monkeypatch.setattr(backend, "forward", once)
    yield model
    backend.gate.set()


def assert_stopped(model):
    """The jobs were ended by the time that the call returned, and the next request is none the worse."""
    assert model.jobs and all(job.cancelled for job in model.jobs)
    model.runner.backend.gate.set()
    for future in model.futures:  # the loop itself may be the first to notice a timeout
        timed_out = not future.cancelled() and isinstance(future.exception(), TimeoutError)
        assert future.cancelled() or timed_out or future.result().reason == "cancelled"
    assert ChatTSAR(model="scripted", max_tokens=3).invoke("?").text == "0 1"


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=240)


def test_a_dropped_stream_stops_its_request(held):
    for _ in ChatTSAR(model="scripted").stream("?"):
        break
    assert_stopped(held)


async def test_a_dropped_async_stream_stops_its_request(held):
    async for _ in ChatTSAR(model="scripted").astream("?"):
        break
    async with asyncio.timeout(300):  # the event loop closes a dropped generator in a task of its own
        while not held.jobs[0].cancelled:
            await asyncio.sleep(0.001)
    assert_stopped(held)


@pytest.mark.parametrize("streaming", [False, True])
async def test_a_cancelled_dspy_program_stops_its_request(held, streaming):
    program = dspy.Predict("question -> answer")
    program.lm = local_lm("scripted", cache=False)

    async def stream():
        return [item async for item in dspy.streamify(program, is_async_program=True)(question="?")]

    task = asyncio.create_task(stream() if streaming else program.acall(question="?"))
    await asyncio.to_thread(held.started.wait)
    task.cancel()
    await asyncio.wait([task])
    assert_stopped(held)


@pytest.mark.parametrize("streaming", [False, True])
async def test_a_cancelled_task_stops_its_request(held, streaming):
    task = asyncio.create_task(ChatTSAR(model="scripted", streaming=streaming).ainvoke("?"))
    await asyncio.to_thread(held.started.wait)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert_stopped(held)


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("asynchronous", [False, True])
async def test_a_timeout_stops_its_request(held, streaming, asynchronous):
    llm = ChatTSAR(model="scripted", streaming=streaming, timeout=0.05)
    with pytest.raises(TimeoutError, match=r"0\.05 seconds"):
        await llm.ainvoke("?") if asynchronous else llm.invoke("?")
    held.started.set()
    assert_stopped(held)


@pytest.mark.parametrize("count", [1, 4])
def test_ctrl_c_stops_a_request_or_a_batch(held, count):
    def interrupt():
        held.started.wait()
        for turn in itertools.count():
            if turn % 500 == 0:  # CPython misses a signal that lands just as a thread begins to wait on a lock
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            threading.Event().wait(0.01)
            if held.jobs and all(job.cancelled for job in held.jobs):
                break
        held.runner.backend.gate.set()  # as a real pass would end

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    thread = threading.Thread(target=interrupt, daemon=True)
    thread.start()
    llm = ChatTSAR(model="scripted")
    with pytest.raises(KeyboardInterrupt):
        llm.invoke("?") if count == 1 else llm.batch(["?"] * count)
    thread.join()
    signal.signal(signal.SIGINT, previous)
    assert_stopped(held)


async def test_a_request_cancelled_in_its_prompt_frees_its_memory_and_harms_no_other(held):
    task = asyncio.create_task(held.acomplete(Request([Message("system", "word " * 1500)])))
    await asyncio.to_thread(held.started.wait)
    assert len(held.first_cache) in range(1, 1500)
    task.cancel()
    await asyncio.wait([task])
    assert_stopped(held)
    assert not held.first_cache


def test_a_timeout_holds_while_nobody_reads_the_stream(held, monkeypatch):
    stream = held.stream(Request([Message("user", "?")], Settings(timeout=1000)))
    next(stream)
    monkeypatch.setattr(generation, "monotonic", lambda: time.monotonic() + 1000)
    held.runner.backend.gate.set()
    assert isinstance(held.futures[0].exception(), TimeoutError)
    with pytest.raises(TimeoutError, match="1000 seconds"):
        list(stream)


def test_a_failing_request_spares_its_batch_mates(scripted):
    scripted("Fine.")
    results = ChatTSAR(model="scripted").batch(["?", "word " * 3000, "?"], return_exceptions=True)
    assert isinstance(results[1], InputError) and results[0].text == results[2].text == "Fine."


def test_a_model_is_loaded_once_on_first_use_and_can_be_released(monkeypatch):
    chat.release(SMALL_MODEL)
    loads, load = [], backends.load
    monkeypatch.setattr(backends, "load", lambda name: loads.append(name) or load(name))
    llm, lm = ChatTSAR(model=SMALL_MODEL, max_tokens=1), local_lm(backends.locate(SMALL_MODEL), max_tokens=1)
    assert not loads
    with ThreadPoolExecutor(4) as pool:
        texts = set(pool.map(lambda i: llm.invoke("Hi").text if i % 2 else lm("Hi", cache=False)[0], range(4)))
    assert len(loads) == len(texts) == 1

    stream = llm.stream("Tell a long story.", max_tokens=2000)
    next(stream)
    lm.release()
    with pytest.raises(TelemathError, match="released"):
        list(stream)
    assert llm.invoke("Hi").text in texts and len(loads) == 2


def test_a_forgotten_name_gets_its_new_checkpoint_and_the_old_one_finishes_its_requests(tmp_path, monkeypatch):
    llm, instant = ChatTSAR(model=SMALL_MODEL, max_tokens=12), backends.locate(SMALL_MODEL)
    expected, old = llm.invoke("Tell a story.").text, chat.load(SMALL_MODEL).runner
    stream = llm.stream("Tell a story.")
    chunks = [next(stream)]

    calibrated = shutil.copytree(instant, tmp_path / "calibrated")
    monkeypatch.setenv("TELEMATH_CACHE", str(tmp_path / "cache"))
    prefer(find_source(SMALL_MODEL), calibrated)
    chat.forget(SMALL_MODEL)
    try:
        assert chat.load(SMALL_MODEL).runner.backend.folder == calibrated
    finally:
        chat.release(calibrated)
    assert "".join(chunk.text for chunk in [*chunks, *stream]) == expected
    with pytest.raises(TelemathError, match="released"):
        old.submit(Job([1], 8))


def test_a_fork_gets_a_working_engine_and_the_process_exits_in_mid_reply():
    result = python(f"""
import os
from telemath.langchain import ChatTSAR
llm = ChatTSAR(model={SMALL_MODEL!r}, max_tokens=3)
text = llm.invoke("Hi").text
stream = llm.stream("Tell a long story.", max_tokens=4000)
next(stream)
if not (child := os.fork()):
    raise SystemExit(llm.invoke("Hi").text != text)
raise SystemExit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
""")
    assert result.returncode == 0 and "Traceback" not in result.stderr, result.stderr


def test_the_adapters_import_no_heavy_library_and_name_the_missing_extra():
    result = python("""
import sys
sys.modules.update(dict.fromkeys(["torch", "numba", "transformers", "llguidance", "tokenizers"]))
from telemath.dspy import local_lm
from telemath.langchain import ChatTSAR
for call in (local_lm(), ChatTSAR().invoke):
    try:
        call("Hi")
    except ImportError as error:
        print(error)
""")
    assert result.stdout.count('pip install ".[local]"') == 2, result.stderr
