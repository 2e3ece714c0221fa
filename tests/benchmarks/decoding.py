"""A language model in ynnviz and in llama.cpp, in turns: 8 bits against Q8_0, and 4 bits against Q4_0.

    python -m tests.benchmarks.decoding FOLDER [--parts PART...] [--bits 8 4] [--threads 1 2] [--alone]

FOLDER keeps the quantized files. Delete the .onnx ones after a change to the quantizer or the zoo.

speed    Tokens a second on a prompt of 256, and one by one after 16 and after 1,024. Both engines are given
         the same ids, and compute the next one's logits. ynnviz also chooses a token from them.
lengths  A step at a length that has not been seen, against the same step again.
quality  Perplexity on the first 512 tokens of Python's help on its execution model, and the files' sizes.
startup  A new process with a warm cache: seconds to the first token, and memory over 2,000 tokens.
tokens   Only if asked for. In float32, 64 greedy tokens against those of `transformers`: from the zoo, from
         the model's export, and from that of distilgpt2. Also the steps' logits against one uncached pass.
"""

import argparse
import statistics
import subprocess
import sys
import time
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np

import ynnviz as yv
from tests.benchmarks.engines import let_threads_sleep
from tests.benchmarks.llama_cpp_peer import KINDS, LlamaCpp, quantize_gguf, write_gguf
from ynncore.decoding.sampling import Sampler
from ynncore.decoding.session import Session
from ynncore.tuning.machine import measure

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
WORKLOADS = {"prompt of 256": (0, 256, 256), "decode": (16, 48, 1), "decode at 1,024": (1024, 32, 1)}
"""The tokens in the cache, the tokens to read, and how many at a time."""


class Files:
    def __init__(self, folder, model):
        folder.mkdir(parents=True, exist_ok=True)
        self.model = model
        self.stem = folder / ("smollm2" if model == SMOLLM2 else Path(model).name.lower())
        self.ids = yv.zoo.tokenizer(model).encode(topics["execmodel"] + topics["naming"])[:1100]

    def onnx(self, bits):
        if not (path := Path(f"{self.stem}_q{bits}.onnx")).exists():
            yv.zoo.llama(self.model).quantize(mode="dynamic", bits=bits).save(path)
        return path

    def gguf(self, bits):
        whole, path = Path(f"{self.stem}_F32.gguf"), Path(f"{self.stem}_{KINDS[bits]}.gguf")
        if not path.exists():
            if not whole.exists():
                write_gguf(self.model, whole)
            quantize_gguf(whole, path, bits)
        return path


class Ynnviz:
    def __init__(self, path, threads):
        self.session, self.sampler = Session(yv.Decoder(yv.load(path), threads).engine), Sampler()

    def rewind(self, length):
        self.session.state.truncate(length)

    def read_up_to(self, ids, length):
        self.sampler.choose(self.session.last_logits(ids[:length]))


def seconds_of(call, *arguments):
    start = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - start


def tokens_per_second(engine, ids, past, count, piece):
    engine.rewind(past)
    let_threads_sleep()
    ends = range(past + piece, past + count + 1, piece)
    return count / sum(seconds_of(engine.read_up_to, ids, end) for end in ends)


def speed(files, bits, options):
    weights = files.onnx(bits).stat().st_size
    for threads in options.threads:
        engines = [Ynnviz(files.onnx(bits), threads)]
        if not options.alone:
            engines.append(LlamaCpp(files.gguf(bits), threads))
        bandwidth = measure(threads).bytes_per_s
        for name, (past, count, piece) in WORKLOADS.items():
            for engine in engines:
                engine.rewind(0)
                if past:
                    engine.read_up_to(files.ids, past)
                engine.read_up_to(files.ids, past + piece)
            rounds = [
                [tokens_per_second(engine, files.ids, past, count, piece) for engine in engines]
                for _ in range(options.rounds)
            ]
            ours, *theirs = np.median(rounds, axis=0)
            line = f"{bits} bits, {threads} threads, {name:<16} {ours:6.0f} tokens/s"
            if theirs:
                line += f", {KINDS[bits]} {theirs[0]:5.0f}: {ours / theirs[0]:.2f}×"
            if piece == 1:
                state = engines[0].session.state
                cache = sum(state[name].nbytes for name in state.buffers)
                line += (
                    f"; weights at {ours * weights / bandwidth:.0%} of {bandwidth / 1e9:.0f} GB/s, "
                    f"with the cache {ours * (weights + cache) / bandwidth:.0%}"
                )
            print(line, flush=True)


def lengths(files, bits, options):
    for threads in options.threads:
        engine, new, repeated = Ynnviz(files.onnx(bits), threads), [], []
        engine.read_up_to(files.ids, 16)
        for length in range(17, 17 + 40 * options.rounds):
            new.append(seconds_of(engine.read_up_to, files.ids, length))
            engine.rewind(length - 1)
            repeated.append(seconds_of(engine.read_up_to, files.ids, length))
        first, again = statistics.median(new), statistics.median(repeated)
        print(
            f"{bits} bits, {threads} threads, a new length {first * 1e3:.2f} ms, "
            f"a repeated one {again * 1e3:.2f} ms: {first / again - 1:+.1%}"
        )


def perplexity(logits, ids):
    rows = logits[:-1].astype(np.float64)
    rows -= rows.max(1, keepdims=True)
    return np.exp(np.mean(np.log(np.exp(rows).sum(1)) - rows[np.arange(len(rows)), ids[1:]]))


def quality(files, bits, options):
    ids, threads = files.ids[:512], max(options.threads)
    models = {f"{bits} bits": (files.onnx(bits), yv.Decoder(yv.load(files.onnx(bits)), threads))}
    if not options.alone:
        models[KINDS[bits]] = files.gguf(bits), LlamaCpp(files.gguf(bits), threads, logits_all=True)
    for name, (path, model) in models.items():
        score = perplexity(model.logits(ids), ids)
        print(f"{name:<6} perplexity {score:.3f}, {path.stat().st_size / 1e6:.1f} MB")


FRESH_PROCESS = """
import sys, time
start = time.perf_counter()
import ynnviz as yv
from tests.benchmarks.peak_memory import megabytes

path, threads, count = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
decoder = yv.Decoder(yv.load(path), threads)
for number, token in enumerate(decoder.stream(range(100, 132), count), 1):
    if number <= 2:
        print(f"  token {number} after {time.perf_counter() - start:.2f} s")
    if number == 10 or number % 500 == 0:
        cache = decoder.engine.model.cache_bytes(token.position) / 1e6
        print(f"  after {number:4}: {megabytes('VmRSS') - cache:.0f} MB, and {cache:.0f} MB of cache")
print(f"  at most {megabytes('VmHWM'):.0f} MB")
"""


def startup(files, bits, options):
    command = [sys.executable, "-c", FRESH_PROCESS, str(files.onnx(bits)), str(max(options.threads))]
    subprocess.run([*command, "2"], check=True, stdout=subprocess.DEVNULL)
    print(f"{bits} bits, a new process, a prompt of 32:", flush=True)
    subprocess.run([*command, str(options.tokens)], check=True)


def tokens(files):
    from transformers import AutoModelForCausalLM

    from tests.decoding.exporting import export, greedy

    for name in (files.model, "distilbert/distilgpt2"):
        model = AutoModelForCausalLM.from_pretrained(name, dtype="float32")
        prompt = yv.zoo.tokenizer(name).encode("The three most important ideas in computer science are")
        expected = greedy(model, prompt, 64)
        graphs = {"export": yv.load(export(model, files.stem.with_name(f"{Path(name).name}.onnx")))}
        if name == files.model:
            graphs["zoo"] = yv.zoo.llama(name)
        for source, graph in graphs.items():
            decoder, ids = yv.Decoder(graph), prompt + expected
            same = np.equal(decoder.generate(prompt, 64).ids, expected).sum()
            session = Session(decoder.engine)
            steps = [session.last_logits(ids[:end]).copy() for end in range(1, len(ids) + 1)]
            gap = np.abs(steps - decoder.logits(ids)).max()
            print(f"{name}, {source}: {same} of 64 tokens are the same; cached logits within {gap:.1e}")


PARTS = {part.__name__: part for part in (speed, lengths, quality, startup)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default=SMOLLM2, help="a Llama's name or folder")
    parser.add_argument("--parts", nargs="+", choices=[*PARTS, "tokens"], default=list(PARTS))
    parser.add_argument("--bits", nargs="+", type=int, choices=KINDS, default=list(KINDS))
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--tokens", type=int, default=2000, help="how many the new process generates")
    parser.add_argument("--alone", action="store_true", help="leave llama.cpp out")
    options = parser.parse_args()
    files = Files(options.folder, options.model)
    for part in options.parts:
        if part == "tokens":
            tokens(files)
            continue
        for bits in options.bits:
            PARTS[part](files, bits, options)
