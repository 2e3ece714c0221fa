"""Show where compiled kernels are kept and how much room they take, or delete them."""

from __future__ import annotations

import argparse

from ynnviz.views import style


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--clear", action="store_true", help="delete them; they are compiled again when needed"
    )


def run(options: argparse.Namespace) -> int:
    from ynncore.target import disk_cache

    if options.clear:
        freed = disk_cache.trim() + disk_cache.trim(0, disk_cache.WEIGHTS)
        print(f"Freed {style.byte_size(freed)} in {disk_cache.folder()}")
        return 0
    sizes = [size for _, size in disk_cache.entries()]
    used, limit = style.byte_size(sum(sizes)), style.byte_size(disk_cache.MAX_DISK_BYTES)
    print(f"{disk_cache.folder()}\n{style.plural(len(sizes), 'kernel')}, {used} of at most {limit}")
    if weights := sum(size for _, size in disk_cache.entries(disk_cache.WEIGHTS)):
        used, limit = style.byte_size(weights), style.byte_size(disk_cache.MAX_WEIGHT_BYTES)
        print(f"Decoders' packed weights, {used} of at most {limit}")
    if not disk_cache.is_usable():
        print("It is not used, because other users can write to it. Set YNNVIZ_CACHE_DIR to one of your own.")
    return 0
