data {
  int N;
  array[N] int group;
  vector[N] time;
  vector[N] y;
}
transformed data {
  int J = max(group);
}
parameters {
  vector[2] mu;
  vector<lower=0>[2] tau;
  cholesky_factor_corr[2] L;
  real<lower=0> sigma;
  matrix[J, 2] z;
}
transformed parameters {
  matrix[J, 2] line = rep_matrix(mu', J) + z * diag_pre_multiply(tau, L)';
}
model {
  mu ~ normal(0, 10);
  tau ~ normal(0, 3);
  L ~ lkj_corr_cholesky(2);
  sigma ~ normal(0, 3);
  to_vector(z) ~ std_normal();
  y ~ normal(line[group, 1] + line[group, 2] .* time, sigma);
}
generated quantities {
  matrix[2, 2] R = multiply_lower_tri_self_transpose(L);
}
