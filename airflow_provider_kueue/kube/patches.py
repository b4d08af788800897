"""JSON merge patches (RFC 7386): mappings merge, null removes, and anything else replaces."""

from airflow_provider_kueue.kube.objects import Json


def patch_between(before: Json, after: Json) -> Json:
    patch: Json = dict.fromkeys(key for key in before if key not in after)
    for key, value in after.items():
        if value != (old := before.get(key)):
            nested = isinstance(old, dict) and isinstance(value, dict)
            patch[key] = patch_between(before[key], value) if nested else value
    return patch


def patched(target: Json, patch: Json) -> Json:
    result = dict(target)
    for key, value in patch.items():
        if value is None:
            result.pop(key, None)
        else:
            result[key] = patched(result.get(key, {}), value) if isinstance(value, dict) else value
    return result
