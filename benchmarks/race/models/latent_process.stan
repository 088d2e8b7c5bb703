data {
  int N;
  array[N] real time;
  array[N] int y;
}
parameters {
  real<lower=0> amplitude;
  real<lower=0> reach;
  vector[N] z;
}
transformed parameters {
  vector[N] f = cholesky_decompose(add_diag(gp_exp_quad_cov(time, amplitude, reach), 1e-6)) * z;
}
model {
  amplitude ~ normal(0, 1);
  reach ~ gamma(10, 5);
  z ~ std_normal();
  y ~ poisson_log(1.5 + f);
}
