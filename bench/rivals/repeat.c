// Calls the function that CasADi generated. It is a file apart, so that no call is optimized away.
int program(const double** inputs, double** outputs, long long* integers, double* reals,
            int memory);

void repeat(long long calls, const double** inputs, double** outputs, long long* integers,
            double* reals) {
  for (long long i = 0; i < calls; ++i) program(inputs, outputs, integers, reals, 0);
}
