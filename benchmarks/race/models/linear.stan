data {
  int N;
  int K;
  matrix[N, K] X;
  vector[N] y;
}
parameters {
  real a;
  vector[K] b;
  real<lower=0> sigma;
}
model {
  a ~ normal(0, 50);
  b ~ normal(0, 10);
  sigma ~ normal(0, 10);
  y ~ normal_id_glm(X, a, b, sigma);
}
