"""Which sampler runs, which takes over when it fails, and the one line that says why."""

import numpy as np

from bayesdsl.errors import ModelError
from bayesdsl.mcmc import handover
from bayesdsl.mcmc.blackbox import BlackBox
from bayesdsl.mcmc.context import Context
from bayesdsl.mcmc.diagnostics import effective_size
from bayesdsl.mcmc.handover import Handover
from bayesdsl.mcmc.imh import Independence
from bayesdsl.mcmc.improper import looks_improper, refuse_if_improper
from bayesdsl.mcmc.kernel import Choice, Kernel, Plan, Trouble
from bayesdsl.mcmc.marginal import Marginal, can_integrate
from bayesdsl.mcmc.modes import laplace_heights, shares
from bayesdsl.mcmc.nuts import Nuts
from bayesdsl.mcmc.pilot import Pilot, run_pilots
from bayesdsl.mcmc.rwm import RandomWalk, TextbookWalk
from bayesdsl.mcmc.search import Landscape, search, where_the_mass_is
from bayesdsl.mcmc.starts import at_given_values, far_apart, find_starts
from bayesdsl.mcmc.surface import NonCentred, OutOfTimeError, Surface
from bayesdsl.mcmc.target import Floats
from bayesdsl.mcmc.tempering import Tempering

MOST_FOR_IMH = 60
MOST_FOR_TEMPERING = 100
MOST_FOR_A_MIXTURE = 2000
MOST_REFITS = 3
MOST_FOR_A_WALK = 200
FEW_FOR_A_WALK = 4
MIXED_ESS = 25
SPIKE = 10
MOST_DISAGREEMENTS = 3
DISCRETE_CANDIDATES = 64
MOST_STARTS = 32
WORK_OF_STARTS = 1e8
DRAWS_IN_A_MODE = 200
SMALLEST_SHARE_FOLLOWED = 1e-3


def make_plan(context: Context) -> Plan:
    return _Plan(context)


def _mix_apart(recent: Floats) -> bool:
    """Whether, in the coordinate on which they differ most, the chains each mix well around a place of their own."""
    worst = np.nan_to_num(recent.mean(axis=1).std(axis=0) / recent.std(axis=1).mean(axis=0)).argmax()
    return bool(np.median(effective_size(recent[:, None, :, worst])) > MIXED_ESS)


class _Plan:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._target = context.target
        self._asked = context.settings.sampler
        self._rng = context.stream()
        own_scale = context.settings.step is not None
        self._written = Surface(context, self._target.on_own_scale() if own_scale else self._target)
        self._landscape: Landscape | None = None
        self._pilot: Pilot | None = None
        self._kernel: Kernel | None = None
        self._tried: list[str] = []
        self._starts = np.empty((0, self._written.size))
        self._walked = False
        self._disagreements = 0

    @np.errstate(all="ignore")
    def first(self) -> Choice:
        self._context.announce("searching for modes")
        if self._target.discrete.any():
            return self._with_discrete()
        try:
            return self._after_search()
        except OutOfTimeError:
            assert isinstance(self._target, BlackBox)
            self._written.is_searched, self._landscape = False, None
            starts = np.tile(self._target.init, (self._context.settings.chains, 1))
            return self._start("rwm", Handover(starts, None), "the function is too slow to search in the time allowed")

    def _after_search(self) -> Choice:
        landscape = self._landscape = self._search()
        if looks_improper(landscape):
            self._refuse_if_improper()
        landscape = self._landscape = self._off_spikes(landscape)
        if self._asked in ("imh", "tempering") or (self._asked == "auto" and self._suits_imh(landscape)):
            if landscape.surface.size > MOST_FOR_A_MIXTURE:
                raise ModelError(f"`{self._asked}` cannot handle so many unknowns. Use `--sampler auto`.")
            self._context.announce("fitting a proposal")
            pilot = self._pilot = run_pilots(landscape, self._rng)
            self._landscape = pilot.landscape
            if not pilot.proven and not self._target.has_proper_prior:
                self._refuse_if_improper()
            if self._asked == "imh" or (self._asked == "auto" and pilot.proven):
                return self._imh(pilot, "")
        if not landscape.complete:
            return self._local("the search could not list them all")
        return self._local("no fitted proposal covered the posterior" if self._pilot else "there are many unknowns")

    @np.errstate(all="ignore")
    def after(self, trouble: Trouble, recent: Floats) -> Choice | None:
        assert self._kernel is not None
        failed, self._written.is_searched = self._kernel, False
        if not self._target.has_proper_prior:
            self._refuse_if_improper()
        if isinstance(failed, Independence):
            return self._after_imh(failed, trouble)
        if self._asked != "auto" or failed.name == "tempering":
            return None
        if trouble.kind == "disagreement":
            self._disagreements += 1
            # Chains that are merely slow disagree too, and tempering would only make them slower.
            stuck = self._disagreements > MOST_DISAGREEMENTS or _mix_apart(recent)
            if stuck and recent.shape[2] <= MOST_FOR_TEMPERING:
                return self._after_disagreement(failed, recent)
        if failed.name == "nuts" and self._target.may_jump:
            return self._start("rwm", handover.from_draws(recent), "nuts could not follow the density's cliffs")
        return None

    def problems(self, recent: Floats) -> list[str]:
        """A sampler that moves locally cannot weigh separate modes, whatever its diagnostics say."""
        assert self._kernel is not None
        landscape = self._landscape
        if landscape is None or len(landscape.separate_modes) == 1 or self._kernel.name == "tempering":
            return []
        if landscape.complete if self._kernel.name == "imh" else self._crosses(landscape, recent):
            return []
        first, second = landscape.separate_modes[:2]
        apart = np.abs(first.point - second.point) / first.widths
        name = self._target.coordinate_names[landscape.surface.coordinates[apart.argmax()]]
        return [
            f"The posterior has {len(landscape.separate_modes)} separate peaks, which differ most in `{name}`, and "
            f"{self._kernel.name} did not move between them often enough to weigh them. Use `--sampler tempering`."
        ]

    def _search(self) -> Landscape:
        surfaces = self._surfaces()
        starts = find_starts(
            self._written, int(np.clip(WORK_OF_STARTS / self._written.cost, 8, MOST_STARTS)), self._rng
        )
        self._starts = starts
        for surface in surfaces:
            landscape = search(surface, starts, self._rng)
            if landscape is not None and surface.is_sound(landscape.modes[0].point, self._rng):
                return landscape
        raise self._written.target.explain(starts[0])

    def _off_spikes(self, landscape: Landscape) -> Landscape:
        """A density may rise without end into a corner that holds next to nothing, where no chain should start."""
        surface, top = landscape.surface, landscape.modes[0]
        if top.regular or landscape.axes.ndim == 1:
            return landscape
        other = where_the_mass_is(surface, surface.from_written(self._starts), np.diag(landscape.axes), self._rng)
        return (
            other
            if other is not None
            and other.modes[0].height < top.height - SPIKE * np.sqrt(surface.size)
            and other.modes[0].log_mass > top.log_mass - surface.size
            else landscape
        )

    def _surfaces(self) -> list[Surface]:
        """Where to search, best first. As written, a hierarchy's density may have no highest point."""
        context, target = self._context, self._written.target
        surfaces = [self._written]
        if context.settings.step is not None:
            return surfaces
        if target.centring is not None:
            surfaces.insert(0, NonCentred(context, target, target.centring))
        if target.groups is not None and can_integrate(target.groups):
            marginal = Marginal(context, target, target.groups)
            centred = target.centring is not None and np.isin(target.centring.coordinates, marginal.coordinates).any()
            if marginal.size <= MOST_FOR_IMH and not centred:
                surfaces.insert(0, marginal)
        return surfaces

    def _suits_imh(self, landscape: Landscape) -> bool:
        if not landscape.complete:
            return False
        several = len(landscape.separate_modes) > 1
        return landscape.axes.ndim == 2 and landscape.surface.size <= (MOST_FOR_TEMPERING if several else MOST_FOR_IMH)

    def _refuse_if_improper(self) -> None:
        landscape = self._landscape
        if landscape is None or self._walked or self._context.settings.step is not None:
            return
        self._walked = True
        if isinstance(landscape.surface, Marginal) and self._target.centring is None:
            # With no hierarchy to hold them, the effects that were integrated out may be the ones at fault.
            landscape = search(self._written, self._starts, self._rng) or landscape
        refuse_if_improper(landscape, landscape.surface.from_written(self._starts[:1])[0], self._rng)

    def _with_discrete(self) -> Choice:
        """Whole numbers have no slopes to climb, so the chains start far apart, for R-hat to compare."""
        if self._asked == "imh":
            raise ModelError("`imh` cannot propose the whole-number unknowns of this model. Use `--sampler auto`.")
        chains = self._context.settings.chains
        starts = far_apart(self._written, find_starts(self._written, DISCRETE_CANDIDATES, self._rng), chains)
        many = np.count_nonzero(~self._target.discrete) > FEW_FOR_A_WALK and not self._target.may_jump
        name = self._asked if self._asked != "auto" else "nuts" if many else "rwm"
        return self._start(name, Handover(starts, None), "some unknowns are whole numbers, which get their own updates")

    def _imh(self, pilot: Pilot, history: str) -> Choice:
        landscape = pilot.landscape
        starts = landscape.scatter(self._context.settings.chains, self._rng, landscape.modes[0])
        self._kernel = Independence(landscape.surface, pilot.proposal, starts, pilot.unmirrored)
        self._tried.append("imh")
        peaks = len(landscape.separate_modes)
        covered = f"all {peaks} peaks" if peaks > 1 else "the posterior"
        levels = ", with each group's effects drawn given the rest" if isinstance(landscape.surface, Marginal) else ""
        why = f"a fitted proposal covers {covered}{history}{levels}"
        return Choice(self._kernel, self._line("imh", why), self._wanted_draws())

    def _after_imh(self, failed: Independence, trouble: Trouble) -> Choice | None:
        assert self._pilot is not None
        if self._tried.count("imh") <= MOST_REFITS:
            pilot = run_pilots(self._pilot.landscape, self._rng, self._pilot.judged_by(failed.evidence))
            if pilot.proven:
                self._pilot, self._landscape = pilot, pilot.landscape
                return self._imh(pilot, " since it was refitted to a first run")
        return self._local("the proposals of imh missed part of the posterior") if self._asked == "auto" else None

    def _after_disagreement(self, failed: Kernel, recent: Floats) -> Choice | None:
        if self._landscape is not None:
            known = len(self._landscape.modes)
            ends = self._landscape.surface.from_written(recent[:, -1].copy())
            self._landscape = self._landscape.explored_from(ends, self._rng)
            if len(self._landscape.modes) > known:
                self._pilot = run_pilots(self._landscape, self._rng)
                if self._pilot.proven:
                    return self._imh(self._pilot, f" that the chains of {failed.name} found")
        elif not self._target.has_proper_prior:
            return None
        return self._start("tempering", handover.from_draws(recent), f"the chains of {failed.name} disagreed")

    def _local(self, why: str) -> Choice:
        assert self._landscape is not None
        landscape, name = self._landscape, self._asked
        if name == "auto":
            peaks = len(landscape.separate_modes)
            at_a_wall = self._target.may_jump and not landscape.modes[0].regular
            if peaks > 1 and self._written.size <= MOST_FOR_A_MIXTURE:
                name, why = "tempering", f"there are {peaks} or more separate peaks, and {why}"
            elif not self._target.has_gradient:
                name, why = "rwm", f"{why}, and there is no gradient"
            elif at_a_wall and self._written.size <= MOST_FOR_A_WALK:
                name, why = "rwm", f"{why}, and the density has a cliff"
            else:
                name = "nuts"
        return self._start(name, handover.from_search(landscape, self._pilot, self._rng), why)

    def _start(self, name: str, given: Handover, why: str) -> Choice:
        context, covariance = self._context, given.covariance
        starts = given.starts if self._tried else at_given_values(self._written, given.starts)
        settled = given.settled and not context.settings.init
        if context.settings.step is not None:
            self._kernel = TextbookWalk(context, starts, context.settings.step)
        elif name == "rwm":
            self._kernel = RandomWalk(context, starts, covariance=covariance, settled=settled)
        elif name == "nuts":
            self._kernel = Nuts(context, starts, covariance=covariance, settled=settled)
        else:
            self._kernel = Tempering(context, starts, covariance=covariance, reference=self._reference(starts))
        self._tried.append(name)
        return Choice(self._kernel, self._line(name, why), self._wanted_draws())

    def _reference(self, starts: Floats) -> handover.Reference | None:
        """From the prior if the search saw one mode only, or too many to list: that is the way to find the others."""
        landscape = self._landscape
        if landscape is None and not self._target.has_proper_prior:
            raise ModelError("with whole-number unknowns, `tempering` needs a proper prior on every unknown.")
        if landscape is None or (
            self._target.has_proper_prior and (len(landscape.modes) == 1 or not landscape.complete)
        ):
            return None
        return handover.reference(landscape, self._pilot, self._rng)

    def _wanted_draws(self) -> float:
        if self._landscape is None or len(modes := self._landscape.separate_modes) == 1:
            return 0
        return DRAWS_IN_A_MODE / max(shares(modes).min(), SMALLEST_SHARE_FOLLOWED)

    def _line(self, name: str, why: str) -> str:
        return f"{name}, as asked" if self._asked != "auto" else f"{name}, because {why}"

    def _crosses(self, landscape: Landscape, recent: Floats) -> bool:
        """Whether every chain came and went between the modes many times."""
        modes = landscape.separate_modes
        points = landscape.surface.from_written(recent.reshape(-1, recent.shape[2]))
        nearest = np.argmax([laplace_heights([mode], points) for mode in modes], axis=0).reshape(recent.shape[:2])
        arrivals = np.bincount(nearest[:, 1:][nearest[:, 1:] != nearest[:, :-1]], minlength=len(modes))
        return bool((arrivals >= np.minimum(20, 0.02 * shares(modes) * nearest.size)).all() and arrivals.all())
