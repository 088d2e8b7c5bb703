data {
  int N;
  int K;
  matrix[N, K] X;
  vector[N] y;
}
parameters {
  real a;
  real<lower=0> tau;
  vector[K] b;
  real<lower=0> sigma;
}
model {
  a ~ normal(0, 5);
  tau ~ normal(0, 1);
  b ~ normal(0, tau);
  sigma ~ normal(0, 5);
  y ~ normal_id_glm(X, a, b, sigma);
}
