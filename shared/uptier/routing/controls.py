"""`Client.router`: put a bundle to work, take it back, and see how it is doing."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from uptier.errors import RefusedError
from uptier.link import Link
from uptier.places import Place, fetched
from uptier.routing import manifests
from uptier.store import bundles, decisions
from uptier_schemas.config import Config
from uptier_schemas.routing import STARTER, ActiveBundle, RouterStatus

RECENT_DECISIONS = 10_000


class RouterControls:
    def __init__(self, config: Config, link: Link, tenant: str) -> None:
        self._config = config
        self._link = link
        self._tenant = tenant

    def activate(self, bundle: Place, *, shadow: bool = False) -> RouterStatus:
        """Check a bundle, store it in Postgres, and use it from the next decision on, in every worker."""
        from uptier.routing.bundle import Router

        with self.opened(bundle) as (name, folder):
            manifest = Router.load(folder).manifest
            if shadow and name == self._link.database.run(bundles.current, self._tenant).live:
                raise RefusedError(f"{name} is the live bundle, so it cannot be the shadow too.")
            if name != STARTER:
                self._link.database.run(bundles.save, name, manifests.pack(folder, manifest))
        self._link.database.run(bundles.activate, self._tenant, name, shadow)
        return self.status()

    def rollback(self) -> RouterStatus:
        """Undo the last activation."""
        last = self._link.database.run(bundles.current, self._tenant)
        if last.activated_at is None:
            raise RefusedError("There is no activation to undo: the starter bundle is in use.")
        self._link.database.run(bundles.roll_back, self._tenant, last)
        return self.status()

    def status(self) -> RouterStatus:
        active = self._link.database.run(bundles.current, self._tenant)
        recent = self._link.database.run(decisions.latest, self._tenant, RECENT_DECISIONS)
        ranks = {tier.name: rank for rank, tier in enumerate(self._config.tiers)}

        def rise(start: str | None, end: str) -> int:
            return ranks.get(end, 0) - ranks.get(start or "", 0)

        differences = [rise(each.tier, each.shadow.tier) for each in recent if each.shadow]
        return RouterStatus(
            mode=self._config.router.mode,
            live=self._describe(active.live),
            shadow=self._describe(active.shadow) if active.shadow else None,
            activated_at=active.activated_at,
            decisions=len(recent),
            elevations=sum(rise(each.previous_tier, each.tier) > 0 for each in recent),
            failed_open=sum(each.failed_open is not None for each in recent),
            shadowed=len(differences),
            shadow_higher=sum(each > 0 for each in differences),
            shadow_lower=sum(each < 0 for each in differences),
        )

    @contextmanager
    def opened(self, bundle: Place | None) -> Iterator[tuple[str, Path]]:
        """The id and files of the starter or of the bundle at a place; for None, of the live one."""
        if bundle is None or bundle == STARTER:
            name = STARTER if bundle else self._link.database.run(bundles.current, self._tenant).live
            with manifests.unpacked(self._archive(name)) as folder:
                yield name, folder
        else:
            with fetched(bundle) as folder:
                yield manifests.id_of(manifests.read_manifest(folder)), folder

    def _archive(self, bundle: str) -> bytes:
        return b"" if bundle == STARTER else self._link.database.run(bundles.archive, bundle)

    def _describe(self, bundle: str) -> ActiveBundle:
        manifest = manifests.peek(self._archive(bundle))
        return ActiveBundle(
            id=bundle,
            preset=manifest.preset,
            embedder=manifest.embedder.model if manifest.embedder else None,
            budget_points=manifest.budget_points,
            thresholds={name: head.threshold for name, head in manifest.heads.items()},
        )
