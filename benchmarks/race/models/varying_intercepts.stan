data {
  int N;
  int K;
  matrix[N, K] X;
  array[N] int group;
  vector[N] y;
}
transformed data {
  int J = max(group);
}
parameters {
  real mu;
  real<lower=0> tau;
  vector[K] b;
  real<lower=0> sigma;
  vector[J] a;
}
model {
  mu ~ normal(0, 5);
  tau ~ normal(0, 1);
  b ~ normal(0, 2.5);
  sigma ~ normal(0, 2);
  // Centred, which is about three times as fast here.
  a ~ normal(mu, tau);
  y ~ normal_id_glm(X, a[group], b, sigma);
}
