"""The routes of the labelling page. The parameter names of the handlers are the keys that clusters.js sends."""

from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
from pydantic import Field, ValidationError, validate_call

from foxing.core import InputError
from foxing.formats import encode_image
from foxing_eval.labelling import ClusterLayout, StrokeCollection, Workspace, find_joins, format_labels
from foxing_eval.metrics.centroids import select_representatives
from foxing_eval.protocols.simulated_user import MAX_PROTOTYPES
from foxing_eval.web.server import Content, Route, Site, create_asset_route

_Number = Annotated[int, Field(ge=0, lt=2**31)]
_CONFIRMED_PAGE_SIZE = 21  # members
_MAX_JOINS = 4
_LARGE_STROKE_RATIO = 2  # a cut is suggested above this multiple of the median stroke area


class ClusterPage:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._collection = workspace.collection

    def create_site(self) -> Site:
        get_routes = {
            "": create_asset_route("clusters.html"),
            "clusters.js": create_asset_route("clusters.js"),
            "clusters.css": create_asset_route("clusters.css"),
            "overview": _create_validated_route(self.get_overview),
            "cluster": _create_validated_route(self.get_cluster),
            "marks": _create_validated_route(self.get_marks),
            "image": _create_validated_route(self.render_image),
            "labels.csv": lambda query: Content(format_labels(self._workspace).encode(), "text/csv; charset=utf-8"),
        }
        return Site(get_routes, {"action": self._perform_action})

    def get_overview(self, page: _Number = 0) -> dict[str, Any]:
        layout = self._workspace.layout
        state = layout.state
        cluster_ids, sizes = np.unique(layout.clusters, return_counts=True)
        page_count = -(-len(cluster_ids) // MAX_PROTOTYPES)
        displayed = cluster_ids[min(page, page_count - 1) * MAX_PROTOTYPES :][:MAX_PROTOTYPES]
        loosest = cluster_ids[
            np.argmin(np.bincount(layout.clusters, layout.silhouettes)[cluster_ids] / sizes + (sizes < 2))
        ]
        hints = {int(loosest): "The loosest cluster: consider splitting it."} if len(cluster_ids) > 1 else {}
        if isinstance(self._collection, StrokeCollection):
            areas = np.bincount(layout.heads, self._collection.areas)[layout.items]
            large = cluster_ids[
                np.bincount(layout.clusters, areas)[cluster_ids] / sizes > _LARGE_STROKE_RATIO * np.median(areas)
            ]
            hints |= dict.fromkeys(large.tolist(), "Its strokes are large: consider cutting them.")
        return {
            "title": self._collection.data.name,
            "strokes": isinstance(self._collection, StrokeCollection),
            "version": state.version,
            "undo": state.action if len(self._workspace.history) > 1 else "",
            "items": len(layout.items),
            "confirmed": int(state.confirmed[layout.items].sum()),
            "pages": page_count,
            "clusters": [
                {
                    "id": cluster_id,
                    "label": state.get_label(cluster_id),
                    "name": state.names[cluster_id],
                    "size": size,
                    "hint": hints.get(cluster_id),
                }
                for cluster_id, size in zip(cluster_ids.tolist(), sizes.tolist(), strict=True)
            ],
            "plane": [
                {"id": cluster_id, "prototype": layout.find_prototype(cluster_id), "position": position}
                for cluster_id, position in zip(
                    displayed.tolist(), layout.project_to_grid(displayed).tolist(), strict=True
                )
            ],
        }

    def get_cluster(self, id: _Number, confirmed: _Number | None = None) -> dict[str, Any]:
        """Return the members of cluster `id` to review, or page `confirmed` (cyclic) of its confirmed members."""
        layout = self._workspace.layout
        members = layout.get_members(id)
        is_confirmed = layout.state.confirmed[layout.items]
        if confirmed is None:
            typical, atypical = select_representatives(members, layout.silhouettes, is_confirmed)
            rows = {"Most typical": typical, "Least typical": atypical}
        else:
            members = members[is_confirmed[members]]
            start = confirmed % max(1, -(-len(members) // _CONFIRMED_PAGE_SIZE)) * _CONFIRMED_PAGE_SIZE
            rows = {f"Confirmed: {len(members)}": members[start : start + _CONFIRMED_PAGE_SIZE]}
        joins = (
            find_joins(self._collection, layout, id)[:_MAX_JOINS]
            if isinstance(self._collection, StrokeCollection)
            else []
        )
        return {
            "rows": [{"title": title, "items": layout.items[row].tolist()} for title, row in rows.items()],
            "joins": [
                {"other": join.other, "count": len(join.pairs), "pair": join.pairs[0].tolist()} for join in joins
            ],
        }

    def get_marks(self, items: str = "") -> dict[str, Any]:
        layout = self._workspace.layout
        return {
            str(item): {
                "cluster": int(layout.state.owners[layout.state.cells[item]]),
                "confirmed": bool(layout.state.confirmed[item]),
                "file": self._collection.get_location(np.array([item]))[0],
            }
            for item in _parse_items(layout, items)
        }

    def render_image(self, items: str, in_context: bool = False, version: str = "") -> Content:
        """Render `items` as PNG. `version` is unused: it changes the URL when a stroke is cut or joined."""
        layout = self._workspace.layout
        if not len(rows := np.flatnonzero(np.isin(layout.heads, _parse_items(layout, items)))):
            raise InputError("items: give at least one")
        if isinstance(self._collection, StrokeCollection) and np.ptp(self._collection.pages[rows]):
            raise InputError("items: they are on different pages")
        return Content(encode_image(self._collection.render_image(rows, in_context)), "image/png")

    def _perform_action(self, body: dict[str, Any]) -> dict[str, Any]:
        workspace = self._workspace

        def move_items(items: Annotated[list[_Number], Field(min_length=1)], cluster: _Number | None) -> None:
            workspace.move_items(items, cluster)

        def split_cluster(cluster: _Number, parts: Annotated[int, Field(ge=2)]) -> None:
            workspace.split_cluster(cluster, parts)

        def cut_items(item: _Number | None = None, cluster: _Number = 0) -> None:
            workspace.cut_items(
                workspace.layout.items[workspace.layout.get_members(cluster)].tolist() if item is None else [item]
            )

        actions = {
            "move": move_items,
            "split": split_cluster,
            "cut": cut_items,
            "confirm": workspace.confirm_items,
            "reject": workspace.reject_item,
            "rename": workspace.rename_cluster,
            "merge": workspace.merge_clusters,
            "recluster": workspace.recluster_items,
            "join": workspace.join_strokes,
            "undo": workspace.undo_action,
        }
        if not (action := actions.get(str(body.pop("action", None)))):
            raise InputError("action: there is no such action")
        if body.pop("version", None) != workspace.layout.state.version:
            raise InputError("the work was changed in another window, so this was not done; the page is now current")
        before = workspace.layout
        _create_validated_route(action)(body)
        after = workspace.layout
        has_same_items = np.array_equal(before.items, after.items)
        return {"moved": int(np.sum(before.clusters != after.clusters)) if has_same_items else None}


def _create_validated_route(function: Any) -> Route:
    """Return a route that validates the request's values against the annotations of `function`."""
    validated = validate_call(function)

    def handle_request(values: Mapping[str, Any]) -> object:
        try:
            return validated(**values)
        except ValidationError as error:
            raise InputError(*(f"{detail['loc'][0]}: {detail['msg']}" for detail in error.errors())) from None

    return handle_request


def _parse_items(layout: ClusterLayout, text: str) -> list[int]:
    if not all(part.isdecimal() and len(part) < 10 for part in text.split()):
        raise InputError("items: expected space-separated integers")
    layout.find_indices(items := list(map(int, text.split())))
    return items
