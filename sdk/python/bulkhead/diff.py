"""Carrying a change of an object over to the stored one, of which a watch may show only a part.

There are three documents: the object `before` and `after` the change, and the `stored` one. What the first two do not
differ in stays as it is stored. In maps, None counts as absent. Nothing here calls the host.
"""

from typing import Any

from .objects import Object

# The fields that Kubernetes's lists name their items by. An item's name is the first of these that it has.
_NAMES = ("uid", "name", "id", "key", "type")


class Ambiguous(Exception):
    """The change could misplace or drop fields that the plugin does not see."""


class Change:
    """What happens to an object from now on. It knows the items of lists by their identity, wherever they move."""

    def __init__(self, obj: Object) -> None:
        self.after = obj
        # By id. The original is kept too, so that its id is not used again.
        self._copies: dict[int, tuple[Any, Any]] = {}
        self.before: Object = self._copy(obj)

    def _copy(self, value: Any) -> Any:
        copy: Any
        if isinstance(value, dict):
            copy = {key: self._copy(member) for key, member in value.items()}
        elif isinstance(value, list):
            copy = [self._copy(item) for item in value]
        else:
            return value
        self._copies[id(value)] = (value, copy)
        return copy

    def needs_stored(self) -> bool:
        """Whether it changes a list or removes a map, either of which may have more in it than was seen."""
        return _needs_stored(self.before, self.after)

    def patch(self, stored: Object) -> Object | list[Object] | None:
        """A merge patch, or else a JSON patch: the API server would drop a null in a list from the first."""
        patch = _merge_patch(stored, self._carry(self.before, self.after, stored, ""))
        return _operations("", stored, patch) if _has_null_in_list(patch) else patch or None

    def finish(self, content: Object) -> None:
        """Gives the object this content, so that a reference to one of its maps or lists stays good."""
        self._overwrite(self.after, content)

    def _overwrite(self, target: Any, content: Any) -> Any:
        # What the plugin has put in may be one of its constants.
        if id(target) not in self._copies or type(target) is not type(content):
            return content
        if isinstance(target, dict):
            members = {key: self._overwrite(target.get(key), member) for key, member in content.items()}
            target.clear()
            target.update(members)
        elif len(target) == len(content):
            target[:] = [self._overwrite(old, new) for old, new in zip(target, content, strict=True)]
        else:
            target[:] = content
        # One map may have been put in two places, whose contents now differ.
        del self._copies[id(target)]
        return target

    def _carry(self, before: Any, after: Any, stored: Any, path: str) -> Any:
        if _same(before, after):
            return stored
        if isinstance(after, dict):
            return self._map(_as_map(before), after, _as_map(stored), path)
        if isinstance(after, list | tuple):
            return self._list(_as_list(before), list(after), _as_list(stored), path)
        if after is None and isinstance(before, dict):
            return self._map(before, {}, _as_map(stored), path) or None
        if after is None and isinstance(before, list):
            return self._list(before, [], _as_list(stored), path) or None
        return after

    def _map(self, before: Object, after: Object, stored: Object, path: str) -> Object:
        merged = dict(stored)
        for key in after | before:
            if not _same(before.get(key), after.get(key)):
                merged[key] = self._carry(before.get(key), after.get(key), stored.get(key), f"{path}.{key}")
                # The API server drops what is empty in the metadata, so `setdefault` alone must cause no write.
                if merged[key] is None or (path == ".metadata" and not merged[key] and key not in stored):
                    del merged[key]
        return merged

    def _list(self, before: list[Any], after: list[Any], stored: list[Any], path: str) -> list[Any]:
        if _same(before, stored):
            return after if _has_null(stored) else [self._carry(None, item, None, path) for item in after]
        if not before:
            return self._added_to_unseen(after, stored, path)
        if not _includes(stored, before):
            raise Ambiguous(f"{path[1:]} was changed before the edit began: make all changes inside the edit")
        origins = self._origins(before, after)
        dropped = set(range(len(before))) - set(origins)
        if None in origins and any(not _same(before[at], stored[at]) for at in dropped):
            raise Ambiguous(
                f"it is unclear whether an item of {path[1:]} was changed or replaced, and it has fields that the "
                "watch does not keep: change the item in place, or remove it in an edit of its own"
            )
        return [
            self._carry(None, item, None, path) if at is None else self._carry(before[at], item, stored[at], path)
            for at, item in zip(origins, after, strict=True)
        ]

    def _added_to_unseen(self, added: list[Any], stored: list[Any], path: str) -> list[Any]:
        merged = list(stored)
        for item in added:
            name = _name(item)
            there = (at for at, old in enumerate(stored) if (_name(old) == name if name else _includes(old, item)))
            at = next(there, None)
            if at is None:
                merged.append(self._carry(None, item, None, path))
            elif _overwrites(merged[at], item):
                raise Ambiguous(
                    f"it is unclear whether an item is added to {path[1:]} or changes one that the watch does not "
                    "keep: add the list to the watch's fields"
                )
            elif name:
                merged[at] = self._carry(None, item, merged[at], path)
        return merged

    def _origins(self, before: list[Any], after: list[Any]) -> list[int | None]:
        """The old position of each new item: that of the very same map, or else of the only one that is like it."""
        positions = {id(item): at for at, item in enumerate(before)}
        origins = [positions.get(id(self._copies[id(it)][1])) if id(it) in self._copies else None for it in after]
        for new, item in enumerate(after):
            if origins[new] is None:
                taken = set(origins)
                alike = [at for at, old in enumerate(before) if at not in taken and _is_alike(old, item)]
                origins[new] = alike[0] if len(alike) == 1 else None
        return origins


def _same(one: Any, other: Any) -> bool:
    """As JSON has it, where true is not 1."""
    if isinstance(one, dict) and isinstance(other, dict):
        return all(_same(one.get(key), other.get(key)) for key in one.keys() | other.keys())
    if isinstance(one, list | tuple) and isinstance(other, list | tuple):
        return len(one) == len(other) and all(map(_same, one, other))
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)


def _includes(whole: Any, part: Any) -> bool:
    if isinstance(part, dict):
        return all(_includes(_as_map(whole).get(key), member) for key, member in part.items())
    if isinstance(part, list):
        return len(part) == len(_as_list(whole)) and all(map(_includes, _as_list(whole), part))
    return part is None or _same(whole, part)


def _overwrites(old: Any, new: Any) -> bool:
    """The items of a list are looked at when that is merged."""
    if isinstance(old, dict) and isinstance(new, dict):
        return any(_overwrites(old.get(key), member) for key, member in new.items())
    if isinstance(old, list) and isinstance(new, list | tuple):
        return False
    return old is not None and new is not None and not _same(old, new)


def _name(item: Any) -> tuple[str, Any] | None:
    return next(((field, item[field]) for field in _NAMES if isinstance(_as_map(item).get(field), str | int)), None)


def _is_alike(old: Any, new: Any) -> bool:
    return _same(old, new) or (_name(old) is not None and _name(old) == _name(new))


def _as_map(value: Any) -> Object:
    return value if isinstance(value, dict) else {}


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _needs_stored(before: Any, after: Any) -> bool:
    if _same(before, after):
        return False
    if isinstance(after, dict):
        return any(_needs_stored(_as_map(before).get(key), after.get(key)) for key in after | _as_map(before))
    return isinstance(after, list | tuple) or isinstance(before, dict | list)


def _merge_patch(stored: Object, wanted: Object) -> Object:
    patch = {}
    for key in wanted | stored:
        old = stored.get(key)
        new = wanted.get(key)
        if not _same(old, new):
            patch[key] = _merge_patch(old, new) if isinstance(old, dict) and isinstance(new, dict) else new
    return patch


def _has_null(value: Any) -> bool:
    if isinstance(value, dict):
        return any(map(_has_null, value.values()))
    return any(map(_has_null, value)) if isinstance(value, list | tuple) else value is None


def _has_null_in_list(patch: Any) -> bool:
    if isinstance(patch, dict):
        return any(map(_has_null_in_list, patch.values()))
    return isinstance(patch, list) and _has_null(patch)


def _operations(path: str, stored: Any, patch: Any) -> list[Object]:
    if not (isinstance(patch, dict) and isinstance(stored, dict)):
        return [{"op": "remove", "path": path} if patch is None else {"op": "add", "path": path, "value": patch}]
    return [
        operation
        for key, member in patch.items()
        for operation in _operations(f"{path}/{key.replace('~', '~0').replace('/', '~1')}", stored.get(key), member)
    ]
