data {
  int N;
  vector[N] dose;
  vector[N] y;
}
transformed data {
  vector[N] log_dose = log(dose);
}
parameters {
  real base;
  real top;
  real<lower=0> half;
  real<lower=0> hill;
  real<lower=0> sigma;
}
model {
  base ~ normal(0, 10);
  top ~ normal(0, 20);
  half ~ lognormal(3, 1);
  hill ~ lognormal(0, 0.5);
  sigma ~ normal(0, 5);
  y ~ normal(base + top * inv_logit(hill * (log_dose - log(half))), sigma);
}
