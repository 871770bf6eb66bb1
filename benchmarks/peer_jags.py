"""The paper's model in JAGS: non-centred, on an orthonormal basis, with the glm module off."""

import resource
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from prevlib.model.links import LINKS
from prevlib.model.priors import age_basis

_RATE = {
    "logit": "ilogit(xi[i])",
    "probit": "phi(xi[i])",
    "cloglog": "icloglog(xi[i])",
    "loglog": "exp(-exp(-xi[i]))",
}
_MODEL = """model {
  for (k in 1:3) { u[k] ~ dnorm(0, 1 / 400) }
  inverse_tau2 ~ dchisqr(3)
  for (i in 1:length(n)) {
    noise[i] ~ dnorm(0, inverse_tau2)
    xi[i] <- -10 + q1[i] * u[1] + q2[i] * u[2] + q3[i] * u[3] + noise[i]
    mu[i] <- RATE
    x[i] ~ dbin(mu[i], n[i])
  }
  standardised <- inprod(p, mu)
}"""


def _assignments(**vectors: np.ndarray) -> str:
    return "".join(
        f"{name} <- c({', '.join(map(str, v.tolist()))})\n" for name, v in vectors.items()
    )


def child_seconds() -> float:
    """Return the CPU time used so far by finished subprocesses."""
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def sample(cases, n, age, shares, link="logit", draws=4000) -> tuple[np.ndarray, float]:
    """Return one chain of the standardised rate, and its CPU seconds less JAGS's start-up."""
    basis = age_basis(age)
    start = basis.sum(0) * (LINKS[link].forward((cases.sum() + 0.5) / (n.sum() + 1)) + 10)
    setup = 'model in "m"\ndata in "d"\ncompile\nparameters in "i"\ninitialize\n'
    texts = {
        "m": _MODEL.replace("RATE", _RATE[link]),
        "d": _assignments(x=cases, n=n, p=shares, q1=basis[:, 0], q2=basis[:, 1], q3=basis[:, 2]),
        "i": _assignments(u=start) + '".RNG.name" <- "base::Mersenne-Twister"\n".RNG.seed" <- 1\n',
        "idle": setup + "exit\n",
        "run": setup + f"update 200\nmonitor standardised\nupdate {draws}\ncoda *\nexit\n",
    }
    with tempfile.TemporaryDirectory() as folder:
        for name, text in texts.items():
            Path(folder, name).write_text(text)
        clock = [child_seconds()]
        for script in ("idle", "run"):
            subprocess.run(["jags", script], cwd=folder, check=True, capture_output=True)
            clock.append(child_seconds())
        chain = np.loadtxt(Path(folder, "CODAchain1.txt"))[None, :, 1]
    return chain, (clock[2] - clock[1]) - (clock[1] - clock[0])
