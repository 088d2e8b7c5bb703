"""Refusing what the roles of a model's unknowns leave open to two readings, or to none."""

from collections.abc import Mapping, Sequence

import numpy as np

from bayesdsl import ir
from bayesdsl.errors import ModelError
from bayesdsl.model.builder import Builder
from bayesdsl.model.flow import NOTHING, highest_tags
from bayesdsl.model.observations import Observation
from bayesdsl.model.sites import Site
from bayesdsl.model.values import first_where


def check_roles(builder: Builder, latent: Sequence[Site], observations: Mapping[str, Observation]) -> None:
    for site in builder.sites:
        if site.spec.law.discrete and site.event:
            raise ModelError(
                f"`{site.spec.family}` takes its number of trials from the recorded counts, so it needs data with "
                "every row filled in. For unknown counts, use `binomial` or `poisson`.",
                site.span,
            )
    for site in latent:
        if site.spec.law.has_atom:
            raise ModelError(
                f"`{site.spec.family}` here can describe only data or a prediction, but other statements depend on "
                f"`{site.name}`. Write its parts as separate unknowns.",
                site.span,
            )
    observed = [site for each in observations.values() for site in each.outcome.observed]
    for observation in observations.values():
        _check_censored_use(builder, observation, [*latent, *observed])
    for site in observed:
        _check_weighted_rows(builder, site, latent)


def _check_censored_use(builder: Builder, observation: Observation, sites: Sequence[Site]) -> None:
    """A censored cell holds only a limit. As another distribution's bound, that is plainly what is meant."""
    if not any(site.spec.modifiers for site in observation.outcome.observed) or not observation.censored.any():
        return
    recorded, name = observation.outcome.recorded, observation.variable.name
    tags = np.full(observation.variable.shape, NOTHING)
    tags.flat[observation.elements[observation.censored != 0]] = 0
    uses = [(each.expr, each.span) for site in sites for each in site.spec.arguments if not each.name.endswith("=")]
    uses += [(term.expr, term.span) for term in builder.targets]
    # Whether a cell is censored is known, even where that is worked out from the cell.
    flags = {
        each.expr: ir.const(NOTHING) for site in observation.outcome.observed for each in site.spec.modifiers.values()
    }
    reached = highest_tags([expr for expr, _ in uses], {**flags, recorded: ir.data(tags, recorded.layout)})
    for tag, (_, span) in zip(reached, uses, strict=True):
        if tag is not None and first_where(tag >= 0) is not None:
            raise ModelError(
                f"this uses `{name}` where it is censored, which could mean the recorded limit or the true value. "
                f"For the limit, use a copy of the column under another name. For the true value, add an unknown "
                f"with the same distribution past the limit, as in `beyond[row] ~ normal(mu, sigma, upper={name})`, "
                f"and use `beyond if censored else {name}`.",
                span,
            )


def _check_weighted_rows(builder: Builder, site: Site, latent: Sequence[Site]) -> None:
    """The patients behind one weighted row each have a class, or a missing value, of their own."""
    weight = site.spec.modifier("weight")
    if weight is None or not ir.is_constant(weight):
        return
    for other in (each for each in latent if each.value in site.spec.symbols):
        is_imputed = other.name not in builder.outline.names
        if is_imputed or (other.spec.law.discrete and any(dim.kind == "rows" for dim in other.dims)):
            tags = highest_tags(site.spec.exprs, {other.value: ir.const(0)})
            is_many = ir.not_equal(weight, 0.0) & ir.not_equal(weight, 1.0)
            if any(tag is not None and first_where((tag >= 0) & is_many) is not None for tag in tags):
                raise ModelError(
                    f"a weighted row stands for several observations, but they would all share one `{other.name}`. "
                    "Give each observation a row of its own, or write the row's distribution with `mixture`.",
                    site.spec.modifiers["weight"].span,
                )
