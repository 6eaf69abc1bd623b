"""The arguments of Tune, AIR, `ray.init` and RLlib's classes. A config's are in `settings`."""

from __future__ import annotations

import ast

from compat.code import replacements
from compat.code.checks.imports import removal_advice
from compat.code.checks.keys import removed, respelled
from compat.code.checks.review import Review, sentence
from compat.code.edits import ITSELF, AddArgument, Edit, KeywordsToDict, Replace, name_for
from compat.code.flow.trace import CallUse
from compat.code.flow.values import Const, Entry, Made, Value, text_of
from compat.code.roles import ALGORITHM
from compat.code.sources import Spot
from compat.code.target import Standing
from compat.configs.algorithms import known_name
from compat.releases import names
from compat.releases.names import ALGORITHMS, ANY_KEYWORD, State

_ABSOLUTE = ("os.path.abspath", "os.path.realpath", "os.getcwd", "tempfile.mkdtemp")
_CHECKPOINT_CALLS = [
    f"{ALGORITHM}.{it}()"
    for it in ("save", "restore", "save_to_path", "restore_from_path", "from_checkpoint")
]
_SESSION_CALLS = ("train.report()", "train.get_context()", "train.get_checkpoint()")


def _is_relative(path: str) -> bool:
    return not path.startswith("/") and "://" not in path and path[1:2] != ":"


def _beginning(value: Value | None) -> str | None:
    """The text with which a path begins, also if it is put together."""
    if isinstance(value, Made) and value.path in ("os.path.join", "pathlib.Path"):
        return _beginning(value.args[0]) if value.args else None
    node = value.spot.node if value and value.spot else None
    if text_of(value) is not None or not isinstance(node, ast.JoinedStr | ast.BinOp):
        return text_of(value)
    while isinstance(node, ast.BinOp):
        node = node.left
    node = node.values[0] if isinstance(node, ast.JoinedStr) and node.values else node
    text = node.value if isinstance(node, ast.Constant) else None
    return text.partition("%")[0] if isinstance(text, str) and "/" in text else None


def _made_absolute(use: CallUse, spot: Spot, value: Value) -> list[Edit] | None:
    """Edits that make a folder absolute, as old releases did, or None if none are safe."""
    text = text_of(value)
    is_fixed = text is not None and isinstance(value, Const) and not value.option
    if (is_fixed and not _is_relative(text or "")) or getattr(value, "path", "") in _ABSOLUTE:
        return []
    is_joined = getattr(value, "path", "").startswith(("os.path.", "pathlib."))
    is_built = value.spot is not None and isinstance(value.spot.node, ast.JoinedStr | ast.BinOp)
    if not (is_joined or is_built or (text and "://" not in text)):
        return None  # it may be None, or a URI
    written = name_for("os", spot, use.scope)
    is_simple = isinstance(spot.node, ast.Constant | ast.Name | ast.Attribute | ast.Call)
    if not written or not (is_simple or isinstance(spot.node, ast.JoinedStr | ast.BinOp)):
        return None
    inner = ITSELF if is_fixed and "~" not in (text or "") else f"os.path.expanduser({ITSELF})"
    return [Replace(spot, f"os.path.abspath({inner})"), *written[1]]


def _value_spot(entry: Entry) -> Spot | None:
    """Where an entry's value is written."""
    node, parent = entry.spot.node, entry.spot.parent
    if isinstance(node, ast.keyword):
        return entry.spot.at(node.value)
    if isinstance(parent, ast.Dict) and node in parent.keys:
        return entry.spot.at(parent.values[parent.keys.index(node)])
    return None


def _renaming(review: Review, use: CallUse, entry: Entry, new: str) -> list[Edit]:
    edits = [] if use.keywords.find(new) else respelled(review, entry, new)
    if new != "storage_path" or not edits:
        return edits
    spot = _value_spot(entry)
    wrapping = _made_absolute(use, spot, entry.value) if spot else None
    return [] if wrapping is None else [*edits, *wrapping]


def _check_keyword(review: Review, use: CallUse, entry: Entry, takes_any: bool) -> None:
    target, name = review.target, entry.key
    found = target.name(use.owner, name)
    if found is None or (found.state is State.ABSENT and takes_any):
        if takes_any:
            return
        found = Standing(State.ABSENT)
    if found.state is State.PRESENT:
        return
    is_unset = isinstance(entry.value, Const) and not entry.value.value
    is_harmless = found.state is State.RAISES_IF_SET and is_unset
    if is_harmless and isinstance(entry.value, Const) and not entry.value.option:
        return
    new = replacements.table("keywords").get(name)
    new = new if new and target.has(use.owner, new) else None
    advice = replacements.table("keyword_advice").get(name, "")
    edits = _renaming(review, use, entry, new) if new else []
    if new:
        advice = f"Write `{new}`" + (", with an absolute path." if name == "local_dir" else ".")
    elif advice.startswith("Leave it out:"):
        edits = removed(review, entry)
    callee = use.owner.partition(".")[2].removesuffix("()")
    review.add(
        "argument",
        entry.spot,
        name,
        sentence(f"The argument `{name}` of `{callee}`", found),
        advice,
        breaks=not found.state.works and not is_harmless,
        since=found.since,
        instead=new,
        edits=edits,
    )


def _check_report(review: Review, use: CallUse) -> bool:
    """`tune.report` took each metric as a keyword. Say whether this call still does that."""
    own = [it for it in use.keywords.entries if it.key not in ("metrics", "checkpoint")]
    found = review.target.name(use.owner, ANY_KEYWORD)
    if use.args or not (own or use.keywords.unread) or not found or found.state.works:
        return False
    is_fixable = review.target.has(use.owner, "metrics") and own == use.keywords.entries
    if review.target.has(use.owner, names.ITSELF):
        review.add(
            "argument",
            _callee(use),
            "report",
            f"`tune.report` takes no metrics as keywords since Ray {found.since}. Pass one dict.",
            since=found.since,
            edits=[KeywordsToDict(use.spot)] if is_fixable else (),
        )
    return True


def _callee(use: CallUse) -> Spot:
    return use.spot.at(getattr(use.spot.node, "func", use.spot.node))


def _from_tune(
    review: Review, spot: Spot, use: CallUse | Made, name: str, text: str, breaks: bool
) -> None:
    """Report a name of Ray Train's or AIR's that Tune now has for itself."""
    if not review.target.has("ray.tune", name) or not use.scope:
        return
    written = name_for("ray.tune", spot, use.scope)
    found = review.target.name("train.RunConfig()", "stop")
    since = found.since if found and breaks else None
    review.add(
        "argument",
        spot,
        name,
        f"{text} since Ray {since}." if since else f"{text}.",
        f"Write `tune.{name}`.",
        breaks=breaks,
        since=since,
        instead=f"ray.tune.{name}",
        edits=[Replace(spot, f"tune.{name}"), *written[1]] if written else (),
    )


def _check_train(review: Review) -> set[Spot]:
    """Return the calls that have to be Tune's own, whose keywords are then right."""
    target, replaced = review.target, set()
    is_apart = not target.has("train.RunConfig()", "stop") and target.has("ray.tune", "RunConfig")
    for made in review.trace.train_configs:
        if not made.spot or not isinstance(made.spot.node, ast.Call):
            continue
        package, _, name = str(made.role).partition(".")
        spot = made.spot.at(made.spot.node.func)
        if package == "train" and is_apart and name != "SyncConfig":
            _from_tune(review, spot, made, name, f"Tune raises on Ray Train's `{name}`", True)
            replaced.add(made.spot)
        elif name == "RunConfig":
            _from_tune(review, spot, made, name, f"Tune warns of any `{name}` but its own", False)
    for use in review.trace.calls:
        if use.owner in _SESSION_CALLS and use.in_trial and is_apart:
            name = use.owner.removeprefix("train.").removesuffix("()")
            _from_tune(review, _callee(use), use, name, f"`train.{name}` raises in a trial", True)
    return replaced


def _check_algorithm_name(review: Review, use: CallUse) -> None:
    value = use.args[0] if use.args else None
    text = text_of(value)
    found = review.target.name(ALGORITHMS, text.removeprefix("contrib/")) if text else None
    if text and value and value.spot and found and not found.state.works:
        advice = removal_advice(known_name(text))
        what = sentence(f"The algorithm {text}", found)
        review.add("argument", value.spot, text, what, advice, since=found.since)


def _check_folder(review: Review, use: CallUse) -> None:
    """pyarrow takes a relative path for a URI that lacks its scheme."""
    since, entry = review.target.since("absolute_storage_path"), use.keywords.find("storage_path")
    is_save = use.owner in _CHECKPOINT_CALLS and review.api(use.config) == "new"
    if is_save:
        entries = map(use.keywords.find, ("checkpoint_dir", "checkpoint_path", "path"))
        since, entry = review.new_api_since(use.config), next(filter(None, entries), None)
    spot, value = (_value_spot(entry), entry.value) if entry else (None, None)
    if is_save and use.args and isinstance(use.spot.node, ast.Call):
        spot, value = use.spot.at(use.spot.node.args[0]), use.args[0]
    path = _beginning(value)
    is_home = not is_save and (path or "").startswith("~")  # which Tune expands
    has_filesystem = any(map(use.keywords.find, ("storage_filesystem", "filesystem")))
    if since and spot and value and path and _is_relative(path) and not (is_home or has_filesystem):
        may_be_uri = isinstance(value, Const) and value.option
        where = review.on_new_api(use.config) if is_save else f"since Ray {since}"
        review.add(
            "argument",
            entry.spot if entry else _callee(use),
            entry.key if entry else use.owner.rpartition(".")[2].removesuffix("()"),
            f"A relative path raises here {where}. Give an absolute one.",
            since=since,
            edits=() if may_be_uri else _made_absolute(use, spot, value) or (),
        )


def _check_constructor(review: Review, use: CallUse) -> None:
    since = review.target.since("algorithm_needs_config")
    if since and not use.args and not use.keywords.find("config") and not use.keywords.unread:
        spot = _callee(use)
        review.add(
            "argument",
            spot,
            getattr(spot.node, "attr", None) or getattr(spot.node, "id", "config"),
            f"An algorithm with no `config` raises since Ray {since}. Pass `config={{}}`.",
            since=since,
            edits=[AddArgument(use.spot, "config", "{}")],
        )


def _check_restore(review: Review, use: CallUse) -> None:
    since = review.target.since("restore_needs_trainable")
    if since and len(use.args) < 2 and not (use.keywords.find("trainable") or use.keywords.unread):
        text = f"`Tuner.restore` raises without the `trainable` since Ray {since}."
        advice = "Pass what the Tuner ran, such as the algorithm's name."
        review.add("argument", _callee(use), "restore", text, advice, since=since)


def check(review: Review) -> None:
    target, replaced = review.target, _check_train(review)
    for use in review.trace.calls:
        if use.owner == "algorithm name":
            _check_algorithm_name(review, use)
        if use.owner == f"{ALGORITHM}()":
            _check_constructor(review, use)
        if use.owner == "tune.Tuner.restore()":
            _check_restore(review, use)
        if use.owner == "tune.report()" and _check_report(review, use):
            continue
        _check_folder(review, use)
        if use.spot in replaced:
            use = CallUse(use.spot, use.owner.replace("train", "tune"), [], use.keywords, use.scope)
        if target.has(use.owner, names.ITSELF):
            for entry in use.keywords.entries:
                _check_keyword(review, use, entry, target.has(use.owner, ANY_KEYWORD))
