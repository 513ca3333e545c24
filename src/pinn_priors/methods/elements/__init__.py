"""The classical spectral-element method, for `ode` and `fokker_planck` problems."""
