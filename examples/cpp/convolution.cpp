// A Gaussian convolution and its gradient. For arrays on a GPU, give each view
// kernfold::Device::cuda(0) and pass {.stream = stream}.
#include <iostream>
#include <kernfold/kernfold.hpp>
#include <vector>

int main() try {
  const kernfold::Reduction convolution("Exp(-g*SqDist(x,y))*b",
                                        {"x=Vi(3)", "y=Vj(3)", "b=Vj(1)", "g=Pm(1)"});
  const std::vector<float> x{0, 0, 0, 1, 0, 0};
  const std::vector<float> y{1, 0, 0, 0, 1, 0, 0, 0, 1};
  const std::vector<float> b{1, 2, 3};
  std::vector<kernfold::ArrayView> arguments{{x, {2, 3}}, {y, {3, 3}}, {b, {3, 1}}, 0.5};

  std::vector<float> out(2);
  convolution(arguments, {out, {2, 1}});
  std::cout << "out[0] " << out[0] << "\nout[1] " << out[1] << "\n";

  // A gradient takes one more argument: that of the loss with respect to the output.
  const std::vector<float> upstream{1, 1};
  arguments.emplace_back(upstream, kernfold::Shape{2, 1});
  std::vector<float> gradient(6);
  convolution.grad("x")(arguments, {gradient, {2, 3}});
  std::cout << "dx[0][0] " << gradient[0] << "\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
