"""The model dicts, as the RLModule's model config."""

from __future__ import annotations

from typing import Any

from compat.configs.default_configs import added_later
from compat.configs.dotted_keys import as_dict
from compat.configs.draft import Draft, Verdict
from compat.configs.expressions import Call, Helper, Named, brief
from compat.configs.intake import default_settings, unknown
from compat.configs.rules import MODEL_DICTS, Fate, find_rule
from compat.configs.translate.environment import is_atari, is_gymnasiums, successor_id
from compat.configs.trust import NotAllowed, is_rays
from compat.reading import Instance
from compat.releases.quirks import Quirk
from compat.releases.targets import target_has

SPEC = Named("ray.rllib.core.rl_module.rl_module", "RLModuleSpec")
MULTI_SPEC = Named("ray.rllib.core.rl_module.multi_rl_module", "MultiRLModuleSpec")

#: What old releases built for an Atari frame of each size.
_ATARI_FILTERS = {
    84: [[16, [8, 8], 4], [32, [4, 4], 2], [256, [11, 11], 1]],
    42: [[16, [4, 4], 2], [32, [4, 4], 2], [256, [11, 11], 1]],
}
_SAME_NAME = ("fcnet_activation", "conv_activation", "free_log_std", "log_std_clip_param")
_RECURRENT = ("use_lstm", "lstm_cell_size", "max_seq_len")


def fold_old_keys(draft: Draft) -> None:
    """Replace two obsolete keys by the model keys that they stood for."""
    stands_for = {
        "vf_share_layers": ("model.vf_share_layers",),
        "model.lstm_use_prev_action_reward": (
            "model.lstm_use_prev_action",
            "model.lstm_use_prev_reward",
        ),
    }
    release, given = draft.request.release, {entry.name for entry in draft.entries}
    is_early = not release.has(Quirk.MODEL_SHARES_LAYERS)
    for old, names in stands_for.items():
        if old not in draft.settings:
            continue
        value = draft.settings.pop(old)
        for name in names:
            if old in draft.changed:
                draft.changed.add(name)
            if old in draft.changed or name not in given:
                draft.settings[name] = value
            elif is_early and (release.stated or old in given):
                _overrule(draft, name, old, value)
        for entry in draft.entries:
            if entry.name == old and not entry.verdict:
                entry.name = names[0]


def _overrule(draft: Draft, name: str, old: str, value: Any) -> None:
    for entry in draft.entries:
        if entry.name == name and not entry.verdict and entry.value != value:
            entry.verdict = Verdict(Fate.NO_EFFECT, note=f"The default of `{old}` overruled it.")
    draft.settings[name] = value


def complete_sac_models(draft: Draft) -> None:
    """Complete SAC's partly given model dicts from `model`, as some releases did."""
    request = draft.request
    if not request.release.has(Quirk.SAC_MODELS_REPLACE_DEFAULTS):
        return
    follows = request.release.has(Quirk.SAC_MODELS_FOLLOW_MODEL)
    base = draft.settings if follows else default_settings(request, request.release.listed)
    given = {entry.name for entry in draft.entries}
    for section in MODEL_DICTS[1:]:
        if not any(name.startswith(f"{section}.") for name in given):
            continue
        for key in draft.under(section):
            name, origin = f"{section}.{key}", f"model.{key}"
            if name not in given and origin in base:
                draft.settings[name] = base[origin]
                if follows and origin in draft.changed:
                    draft.changed.add(name)
                    draft.translate(origin, name, f"`{section}` took it from here.")


def own_model(draft: Draft) -> str:
    """The dict that describes the policy's network."""
    return MODEL_DICTS[1] if draft.algorithm in ("SAC", "CQL") else "model"


def _sees_images(draft: Draft, model: dict[str, Any]) -> bool:
    known = draft.request.observations
    if known and known.shape is not None:
        return len(known.shape) == 3
    env, space = draft.get("env"), draft.get("observation_space")
    if is_atari(draft):
        return True
    if isinstance(env, str) and (is_gymnasiums(env) or successor_id(env)):
        return env.startswith("CarRacing")
    if shape := getattr(space, "shape", None):
        return len(shape) == 3
    if not model.get("conv_filters") and env is not None:
        draft.assumed.append("Observations are vectors. For images, give `model.conv_filters`.")
    return bool(model.get("conv_filters"))


def _dense_layers(model: dict[str, Any]) -> tuple[list[int], str]:
    """Return the sizes and activation of the hidden layers, `post_fcnet_hiddens` included."""
    hiddens = model.get("fcnet_hiddens") or []
    activation = model.get("fcnet_activation" if hiddens else "post_fcnet_activation")
    return hiddens + (model.get("post_fcnet_hiddens") or []), activation or "linear"


class _Model:
    """Writes the model config, and says of each old key where it went."""

    def __init__(self, draft: Draft, section: str) -> None:
        self.draft, self.section, self.old = draft, section, draft.under(section)

    def put(self, name: str, value: Any, *origins: str, note: str = "") -> None:
        keys = [f"{self.section}.{origin}" for origin in origins or (name,)]
        self.draft.put(f"model_config.{name}", value, *keys)
        for key in keys:
            self.draft.translate(key, f"model_config.{name}", note)

    def copy(self, *names: str) -> None:
        for name in names:
            if name in self.old:
                self.put(name, "linear" if self.old[name] is None else self.old[name])

    def heads(self) -> None:
        self.put(
            "head_fcnet_hiddens", self.old.get("post_fcnet_hiddens") or [], "post_fcnet_hiddens"
        )
        activation = self.old.get("post_fcnet_activation", "relu") or "linear"
        self.put("head_fcnet_activation", activation, "post_fcnet_activation")

    def convolutions(self) -> None:
        filters = self.old.get("conv_filters")
        if not filters and is_atari(self.draft):
            filters = _ATARI_FILTERS.get(self.draft.get("model.dim", 84))
        if filters:
            padded = [*filters[:-1], [*filters[-1], "valid"]]
            self.put("conv_filters", padded, note="The last one is unpadded, as it was.")
        self.heads()

    def dense(self) -> None:
        hiddens, activation = _dense_layers(self.old)
        self.put("fcnet_hiddens", hiddens, "fcnet_hiddens", "post_fcnet_hiddens")
        self.put("fcnet_activation", activation)
        if self.old.get("post_fcnet_hiddens") and self.old.get("fcnet_hiddens"):
            why = "A network for vectors used `fcnet_activation` in all its layers."
            self.draft.ignore(f"{self.section}.post_fcnet_activation", why)


def _from_old_model(draft: Draft) -> None:
    model = _Model(draft, own_model(draft))
    model.copy(*_SAME_NAME, "vf_share_layers", *_RECURRENT)
    if _sees_images(draft, model.old):
        model.convolutions()
    else:
        model.dense()
    if model.old.get("use_lstm"):
        model.put("vf_share_layers", True, note="The old LSTM always fed the value head too.")
    draft.ignore("model.encoder_latent_dim", "Only an RLModule read it.")
    if draft.algorithm == "DQN":
        draft.put("model_config.head_fcnet_hiddens", draft.get("hiddens") or [], "hiddens")
        draft.put("model_config.head_fcnet_activation", "relu")
    if draft.algorithm in ("DQN", "SAC"):
        why = f"{draft.algorithm} has no value branch, and no such choice."
        draft.ignore(f"{model.section}.vf_share_layers {model.section}.no_final_linear", why)
        draft.out.pop("model_config.vf_share_layers", None)
    if draft.algorithm == "SAC":
        critic = _Model(draft, "q_model_config")
        hiddens, activation = _dense_layers(critic.old)
        if not _sees_images(draft, model.old):
            critic.put("critic_hiddens", hiddens, "fcnet_hiddens", "post_fcnet_hiddens")
            critic.put("critic_activation", activation, "fcnet_activation")
            draft.put("rl_module_spec", _spec(catalog_class=Helper("PlainCriticCatalog")))


def _from_hybrid_model(draft: Draft) -> None:
    """Translate `model` as Ray 2.6 to 2.9 built RLModules from it, with post layers as heads."""
    model = _Model(draft, "model")
    model.copy(*_SAME_NAME, "fcnet_hiddens", "vf_share_layers", *_RECURRENT)
    model.heads()
    if model.old.get("conv_filters"):
        model.copy("conv_filters")
    if latent := model.old.get("encoder_latent_dim"):
        hiddens = [*model.old["fcnet_hiddens"], latent]
        model.put("fcnet_hiddens", hiddens, "fcnet_hiddens", "encoder_latent_dim")


def _spec(**fields: Any) -> Call:
    return Call(SPEC, (), {name: value for name, value in fields.items() if value})


def _read_spec(draft: Draft, spec: Any, key: str) -> Any:
    """A saved module spec, with only the classes that may be used. Spaces come from the env."""
    fields = as_dict(spec)
    if fields is None:
        raise NotAllowed(
            f"It holds only {brief(spec)}. Name the module with --set module_class=MODULE:NAME."
        )
    modules = fields.get("rl_module_specs", fields.get("module_specs"))
    if isinstance(modules, dict):
        specs = {name: _read_spec(draft, part, key) for name, part in modules.items()}
        return Call(MULTI_SPEC, (), {"rl_module_specs": specs})
    if modules is not None:
        return _read_spec(draft, modules, key)
    trust, classes = draft.request.trust, {}
    for name in ("module_class", "catalog_class"):
        if fields.get(name) is not None and not is_rays(fields[name]):
            classes[name] = draft.request.replacements.get(name) or trust.code(fields[name], name)
    model = as_dict(fields.get("model_config", fields.get("model_config_dict")))
    return _spec(**classes, model_config=trust.data(model, key))


def _module_spec(draft: Draft) -> None:
    spec, supplied = draft.get("rl_module_spec"), draft.request.replacements.get("module_class")
    if supplied and (spec is None or isinstance(spec, str)):
        draft.put("rl_module_spec", _spec(module_class=supplied), "rl_module_spec")
    elif isinstance(spec, Instance | str | dict):
        try:
            draft.put("rl_module_spec", _read_spec(draft, spec, "rl_module_spec"), "rl_module_spec")
        except NotAllowed as error:
            draft.refuse("rl_module_spec", str(error))


#: Keys that a conversion or a migration leaves in a module's config.
_OURS = ("critic_hiddens", "critic_activation", "std_init")


def _from_model_config(draft: Draft) -> None:
    custom = draft.out.get("rl_module_spec") is not None or "rl_module_spec" in draft.changed
    later = added_later(draft.algorithm)  # They are known, and a later step leaves them out.
    for key, value in draft.under("model_config").items():
        name = f"model_config.{key}"
        try:
            draft.put(name, draft.request.trust.data(value, name), name)
        except NotAllowed as error:
            draft.refuse(name, str(error))
        if custom or name in draft.today or key in draft.today or name in later or key in _OURS:
            continue
        draft.out.pop(name, None)
        if find_rule(f"model.{key}"):
            draft.ignore(name, "The default RLModules do not read it.")
        else:
            modules = tuple(it for it in draft.today if it.startswith("model_config."))
            draft.verdicts[name] = unknown(name, extra=modules)
    fuses = draft.request.release.has(Quirk.SAC_FUSES_ENCODERS)
    if draft.algorithm == "SAC" and target_has(Quirk.SAC_FUSES_ENCODERS) and not (custom or fuses):
        used = draft.today | draft.out
        for part in ("hiddens", "activation"):
            name = f"model_config.critic_{part}"
            draft.put(name, used.get(name, used[f"model_config.fcnet_{part}"]))
        draft.put("rl_module_spec", _spec(catalog_class=Helper("PlainCriticCatalog")))


def _unread(draft: Draft, section: str, why: str) -> None:
    """Mark the keys of a model dict that no translation used as having no effect."""
    for key in draft.under(section):
        name, rule = f"{section}.{key}", find_rule(f"model.{key}")
        if rule and rule.call and name not in draft.verdicts:
            draft.verdicts[name] = Verdict(Fate.NO_EFFECT, note=why)


def translate(draft: Draft) -> None:
    """Give the result the layers that the old run had."""
    request = draft.request
    if draft.api == "old":
        name = draft.get("model.custom_model")
        if name and isinstance(name, str) and not request.trust.modules:
            draft.assumed.append(f"The model {brief(name)} is registered before the build.")
        return
    _module_spec(draft)
    if request.source_api == "old":
        _from_old_model(draft)
    elif request.release.has(Quirk.MODULES_READ_MODEL_CONFIG) or draft.under("model_config"):
        _from_model_config(draft)
    else:
        _from_hybrid_model(draft)
    for section in MODEL_DICTS:
        _unread(draft, section, "The old run's network did not read it.")
