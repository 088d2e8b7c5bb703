data {
  int N;
  int K;
  matrix[N, K] X;
  vector[N] months;
  array[N] int died;
}
transformed data {
  matrix[N, K + 1] Z = append_col(log(months), X);
  int deaths = sum(died);
}
parameters {
  real a;
  vector[K] b;
  real<lower=0> shape;
}
model {
  a ~ normal(0, 5);
  b ~ normal(0, 2.5);
  shape ~ gamma(2, 1);
  // The censored Weibull likelihood, in its Poisson form.
  died ~ poisson_log_glm(Z, -shape * a, shape * append_row(1, -b));
  target += deaths * log(shape);
}
