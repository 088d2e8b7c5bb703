data {
  int N;
  vector[N] y;
}
parameters {
  real mu;
  real<lower=0> omega;
  real<lower=0, upper=1> persistence;
  real<lower=0, upper=1> reaction;
}
model {
  vector[N] push = omega + persistence * reaction * square(y - mu);
  real memory = persistence * (1 - reaction);
  vector[N] v;
  v[1] = 1;
  for (t in 2:N)
    v[t] = push[t - 1] + memory * v[t - 1];
  mu ~ normal(0, 1);
  omega ~ normal(0, 1);
  persistence ~ beta(4, 2);
  reaction ~ beta(2, 2);
  y ~ normal(mu, sqrt(v));
}
