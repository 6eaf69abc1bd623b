"""`python -m tests.properties --minutes M` tries seed after seed, and lists each fault once."""

import argparse
import collections
import contextlib
import signal
import sys
import time
import traceback
import warnings

from tests.properties.properties import PROPERTIES, holds

#: The CPU seconds after which one input counts as a hang.
PATIENCE = 10


class Hang(BaseException):
    """Not an Exception, so that no reader turns it into a message."""


def _hang(*_):
    raise Hang


def _try(prop, seed, faults):
    signal.setitimer(signal.ITIMER_PROF, PATIENCE)
    try:
        holds(prop, seed, None)
    except (Exception, Hang) as error:
        last = traceback.extract_tb(error.__traceback__)[-1]
        if (fault := (type(error), last.filename, last.lineno)) not in faults:
            faults.add(fault)
            print(f"\n{prop.__name__} --seed {seed}\n{traceback.format_exc(-4)}", flush=True)
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30, help="of CPU time, in all")
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    parser.add_argument("names", nargs="*", help="the properties to try; by default all")
    options = parser.parse_args()
    chosen = [it for it in PROPERTIES if it.__name__ in options.names or not options.names]
    if not chosen:
        parser.error(f"The properties are {', '.join(it.__name__ for it in PROPERTIES)}.")
    warnings.simplefilter("ignore")
    signal.signal(signal.SIGPROF, _hang)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    spent, tried, faults = dict.fromkeys(chosen, 0.0), collections.Counter(), set()
    with contextlib.suppress(KeyboardInterrupt):
        while sum(spent.values()) < 60 * options.minutes:
            prop, start = min(spent, key=spent.get), time.process_time()
            _try(prop, options.seed + tried[prop], faults)
            spent[prop] += time.process_time() - start
            tried[prop] += 1
    for prop, count in tried.items():
        print(f"{count:>10,}  {prop.__name__}")
    minutes = sum(spent.values()) / 60
    print(f"{tried.total():>10,}  inputs in {minutes:.1f} minutes, and {len(faults)} faults")
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
