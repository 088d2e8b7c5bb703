data {
  int N;
  int K;
  matrix[N, K] X;
  array[N] int n;
  array[N] int y;
}
parameters {
  real a;
  vector[K] b;
  real<lower=0> tau;
  vector[N] z;
}
transformed parameters {
  vector[N] u = tau * z;
}
model {
  a ~ normal(0, 5);
  b ~ normal(0, 2.5);
  tau ~ normal(0, 1);
  z ~ std_normal();
  y ~ binomial_logit_glm(n, X, a + u, b);
}
