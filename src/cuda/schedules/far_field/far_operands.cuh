// What FarField::probe and the programs of the groups of fields take for a Task: their inputs are
// made in registers, and are not the call's arrays.

struct Given {
  const Real* inputs[3];  // by ir::FarInput
  Real* result;
};

template <typename Stored>
DEVICE Real read(const Given& given, int input, i64, int component) {
  return given.inputs[input][component];
}
template <typename Stored, typename>
DEVICE Real read_parameter(const Given& given, int input, int component) {
  return given.inputs[input][component];
}
template <typename Stored>
DEVICE void write(const Given& given, int, i64, Real value) {
  *given.result = value;
}
template <typename T>
DEVICE T& saved(const Given& given, int, int, i64) {
  return *given.result;
}
