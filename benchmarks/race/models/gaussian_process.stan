data {
  int N;
  array[N] real time;
  vector[N] y;
}
transformed data {
  vector[N] zero = rep_vector(0, N);
}
parameters {
  real<lower=0> amplitude;
  real<lower=0> reach;
  real<lower=0> sigma;
}
model {
  matrix[N, N] L = cholesky_decompose(add_diag(gp_exp_quad_cov(time, amplitude, reach), square(sigma)));
  amplitude ~ normal(0, 2);
  reach ~ inv_gamma(5, 5);
  sigma ~ normal(0, 1);
  y ~ multi_normal_cholesky(zero, L);
}
