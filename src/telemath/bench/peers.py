"""Other engines, each at the best settings that we found for it."""

from __future__ import annotations

import json
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.request import ProxyHandler, build_opener

from telemath.bench.engines import Engine, Entrant, Messages, Written
from telemath.errors import InputError, TelemathError
from telemath.loading import WEIGHTS_ONLY
from telemath.quant import texts

_NGRAMS = "--spec-type ngram-simple --spec-ngram-simple-size-n 2 --spec-ngram-simple-size-m 3"


def peers(source: Path, files: Sequence[Path], draft: Path | None = None) -> Iterator[Entrant]:
    """llama.cpp if `llama-server` is on the path and OpenVINO GenAI if it is installed, on each GGUF file."""
    has_server, has_openvino = shutil.which("llama-server"), find_spec("openvino_genai")
    if files and not has_server and not has_openvino:
        raise InputError("GGUF files need llama-server on the PATH, or the package openvino-genai")
    for file in filter(None, [*files, draft]):
        if not file.is_file():
            raise InputError(f"{file} is not a file")
    for file in files:
        if has_server:
            server = partial(LlamaCpp, source, file)
            yield Entrant(f"llama.cpp {file.stem}", partial(server, 64), partial(server, 1))
            yield Entrant(f"llama.cpp {file.stem} n-grams", None, partial(server, 1, *_NGRAMS.split()))
            if draft:
                drafting = ("--spec-type", "draft-simple", "--model-draft", str(draft))
                yield Entrant(f"llama.cpp {file.stem} draft model", None, partial(server, 1, *drafting))
        if has_openvino:
            pipeline = partial(OpenVino, source, file)
            yield Entrant(f"OpenVINO {file.stem}", pipeline, pipeline)
            yield Entrant(f"OpenVINO {file.stem} n-grams", None, partial(pipeline, lookup=3))


def transformers_peer(source: Path) -> Entrant:
    """Each copy of a prompt takes its own cache, so 64 would not fit in memory."""
    return Entrant("transformers", partial(Transformers, source), partial(Transformers, source, 4), most_copies=16)


class _Peer(Engine):
    """Every peer is handed the tokens that our engine would make."""

    def __init__(self, source: Path) -> None:
        from telemath.backends.cpu.threads import thread_count

        self._tokenizer, self._threads = texts.load_tokenizer(source), thread_count()

    def chat(self, messages: Messages, max_tokens: int, copies: int = 1) -> list[Written]:
        replies = self._generate(texts.tokenize(self._tokenizer, messages), max_tokens, copies)
        return [Written(self._tokenizer.decode(tokens, skip_special_tokens=True), len(tokens)) for tokens in replies]

    def _generate(self, prompt: list[int], max_tokens: int, copies: int) -> list[list[int]]:
        raise NotImplementedError


class LlamaCpp(_Peer):
    def __init__(self, source: Path, file: Path, slots: int, *options: str) -> None:
        super().__init__(source)
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        self._url, self._http = f"http://127.0.0.1:{port}", build_opener(ProxyHandler({}))
        context = 2048 if slots == 1 else 4608
        settings = f"--port {port} --threads {self._threads} --parallel {slots} --ctx-size {context} --kv-unified"
        command = ["llama-server", "--model", str(file), *settings.split(), "--cache-ram", "0", *options]
        self._server = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        while self._server.poll() is None:
            with suppress(OSError), self._http.open(f"{self._url}/health"):
                return
            time.sleep(0.1)
        raise TelemathError(f"This command failed: {' '.join(command)}")

    def _generate(self, prompt: list[int], max_tokens: int, copies: int) -> list[list[int]]:
        body = {"prompt": prompt, "n_predict": max_tokens, "n_cmpl": copies, "top_k": 1, "return_tokens": True}
        with self._http.open(f"{self._url}/completion", json.dumps({**body, "temperature": 0}).encode()) as response:
            replies = json.load(response)
        return [reply["tokens"] for reply in (replies if copies > 1 else [replies])]

    def close(self) -> None:
        self._server.terminate()
        self._server.wait()


class OpenVino(_Peer):
    def __init__(self, source: Path, file: Path, lookup: int = 0) -> None:
        import openvino
        import openvino_genai

        super().__init__(source)
        scheduler = openvino_genai.SchedulerConfig()
        scheduler.enable_prefix_caching, scheduler.cache_size, scheduler.max_num_batched_tokens = True, 1, 512
        halves = "bf16" if "BF16" in openvino.Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES") else "f16"
        properties = {"INFERENCE_NUM_THREADS": self._threads, "KV_CACHE_PRECISION": halves}
        properties |= {"prompt_lookup": True} if lookup else {}
        self._pipeline = openvino_genai.ContinuousBatchingPipeline(str(file), scheduler, "CPU", properties)
        self._config = openvino_genai.GenerationConfig(stop_token_ids={self._tokenizer.eos_token_id})
        if lookup:
            self._config.num_assistant_tokens, self._config.max_ngram_size = lookup, 3

    def _generate(self, prompt: list[int], max_tokens: int, copies: int) -> list[list[int]]:
        import numpy as np
        import openvino

        self._config.max_new_tokens = max_tokens
        results = self._pipeline.generate([openvino.Tensor(np.array([prompt]))] * copies, [self._config] * copies)
        return [result.m_generation_ids[0] for result in results]


class Transformers(_Peer):
    def __init__(self, source: Path, lookup: int | None = None) -> None:
        import torch
        from transformers import AutoModelForCausalLM, DynamicCache

        super().__init__(source)
        torch.set_num_threads(self._threads)
        dtype = min(torch.float32, torch.bfloat16, key=_product_seconds)
        self._model: Any = AutoModelForCausalLM.from_pretrained(source, dtype=dtype, **WEIGHTS_ONLY)
        self._lookup, self._cache = lookup, DynamicCache()
        self._cached: list[int] = []

    def _generate(self, prompt: list[int], max_tokens: int, copies: int) -> list[list[int]]:
        import numpy as np
        import torch

        from telemath.engine.prefixes import common_length

        shared = common_length(np.array(self._cached), np.array(prompt[:-1]))
        if extra := self._cache.get_seq_length() - shared:
            self._cache.crop(-extra)
        self._cache.batch_repeat_interleave(copies)
        inputs, self._cached = torch.tensor([prompt] * copies), prompt
        settings = {"max_new_tokens": max_tokens, "do_sample": False, "prompt_lookup_num_tokens": self._lookup}
        output = self._model.generate(
            inputs, attention_mask=torch.ones_like(inputs), past_key_values=self._cache, **settings
        )
        self._cache.batch_select_indices(torch.tensor([0]))
        return output[:, len(prompt) :].tolist()


def _product_seconds(dtype: Any) -> float:
    from timeit import repeat

    import torch

    matrix = torch.ones(512, 512, dtype=dtype)
    return min(repeat(lambda: matrix @ matrix, number=1, repeat=3))
