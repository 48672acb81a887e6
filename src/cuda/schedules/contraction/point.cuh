// A row or a column, with what is hoisted for it.

// It leaves a point's pairs to the direct computation.
#define NOT_A_NUMBER __int_as_float(0x7fc00000)

struct Coordinate {
  Real value, scale;

  DEVICE Real from(Real centre) const {
    constexpr Real LEAST_NORMAL = sizeof(Real) == 8 ? 0x1p-1022 : 0x1p-126;
    const Real centred = value - centre;
    const Real scaled = centred * scale;
    const bool underflows = fabs(scaled) < LEAST_NORMAL && centred != 0 && scale != 0 && scale != 1;
    return underflows ? NOT_A_NUMBER : scaled;
  }
};

template <bool IS_ROW>
struct Point {
  const Task& task;
  const Parameters& parameters;
  Row row;
  Column column;

  DEVICE Point(const Task& of_batch, const Parameters& hoisted, i64 number,
               bool may_be_padding = true)
      : task(of_batch), parameters(hoisted) {
    const i64 last = (IS_ROW ? task.launch.rows : task.launch.columns) - 1;
    row.position = may_be_padding ? min(number, last) : number;
    if constexpr (IS_ROW) {
      hoist_row(task, parameters, row);
    } else {
      hoist_column(task, parameters, &column, &row.position);
    }
  }

  template <typename C>
  static constexpr int OPERANDS = IS_ROW ? C::ROW_OPERANDS : C::COLUMN_OPERANDS;

  // The operands, then the coordinate and its scale.
  template <typename C>
  DEVICE const Real* evaluate(int component, Operands& operands) {
    operands.component = min(component, C::LENGTH - 1);
    if constexpr (IS_ROW) {
      C::of_row(task, parameters, row, operands);
      return operands.of_row;
    } else {
      C::of_column(task, parameters, &column, &row.position, operands);
      return operands.of_column;
    }
  }

  template <typename C>
  DEVICE Coordinate coordinate(int component) {
    Operands operands;
    const Real* const values = evaluate<C>(component, operands) + OPERANDS<C>;
    return {values[0], values[1]};
  }

  template <typename C>
  static DEVICE Real centre(const Packed& packed, int component) {
    return C::FORM == DIFFERENCE ? packed.centre(C::CENTRE, min(component, C::LENGTH - 1)) : 0;
  }

  // What the tensor cores multiply: centred, scaled, and 0 past the end.
  template <typename C>
  DEVICE Real centred(const Packed& packed, int component) {
    const Real value = coordinate<C>(component).from(centre<C>(packed, component));
    return component >= C::LENGTH ? 0 : value;
  }

  template <typename C>
  DEVICE double centred_exactly(const Packed& packed, int component) {
    const Coordinate own = coordinate<C>(component);
    const double value = (double(own.value) - centre<C>(packed, component)) * own.scale;
    return component < C::LENGTH ? value : 0;
  }

  template <typename C>
  DEVICE Real sensitivity() const {
    Operands operands;
    operands.total = INFINITE;
    C::sensitivity(task, parameters, operands);
    return operands.total;
  }
};
