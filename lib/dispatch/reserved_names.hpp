// The names that `register_op` refuses: those of version 0.1's ops. The list must never grow, since
// a program may have given any other name to an op of its own.
#pragma once

#include <string>
#include <string_view>

namespace xtape::detail {

inline bool is_reserved_name(const std::string& name) {
  constexpr std::string_view names =
      " Abs Acos Acosh Add AddN AddV2 All Any ArgMax ArgMin ArgSort Asin Asinh Atan Atan2 Atanh"
      " Attention AvgPool BatchMatMul BatchMatMulV2 BiasAdd BooleanMask BroadcastArgs BroadcastTo"
      " Cast Categorical Ceil Cholesky CholeskySolve ClipByValue Complex ComplexAbs Concat ConcatV2"
      " Conj Contiguous Conv2D Conv2DBackpropFilter Conv2DBackpropInput Cos Cosh Cumprod Cumsum"
      " Dense DepthwiseConv2dNative Digamma Div DivNoNan Dropout Einsum Elu Equal Erf Erfc Erfinv"
      " EuclideanNorm Exp ExpandDims Expm1 Fill Floor FloorDiv FloorMod FusedBatchNorm"
      " FusedBatchNormV3 Gather GatherNd GatherV2 Gelu Greater GreaterEqual Identity IdentityN Imag"
      " Inv IsFinite IsInf IsNan LayerNorm LeakyRelu Less LessEqual Lgamma LinSpace Log Log1p"
      " LogMatrixDeterminant LogSoftmax LogicalAnd LogicalNot LogicalOr LogicalXor LowerBound "
      "MatMul"
      " MatrixBandPart MatrixDeterminant MatrixDiag MatrixDiagPart MatrixDiagPartV3 MatrixDiagV3"
      " MatrixExponential MatrixInverse MatrixSolve MatrixSolveLs MatrixTranspose"
      " MatrixTriangularSolve Max MaxPool Maximum Mean Min Minimum MirrorPad MirrorPadGrad Mul"
      " MulNoNan Ndtri Neg NotEqual OneHot OnesLike Pack Pad PadV2 Polygamma Pow Prod Qr Range Rank"
      " Real RealDiv Reciprocal ReduceLogSumExp ReduceStd ReduceVariance Relu Relu6 Reshape"
      " ReverseSequence ReverseV2 Rint Roll Round Rsqrt ScatterNd Select SelectV2 SelfAdjointEigV2"
      " Shape Sigmoid SigmoidCrossEntropyWithLogits Sign Silu Sin Sinh Size Slice Softmax"
      " SoftmaxCrossEntropyWithLogits Softplus Sort SparseSoftmaxCrossEntropyWithLogits Split "
      "SplitV"
      " Sqrt Square SquaredDifference Squeeze StopGradient StridedSlice StridedSliceGrad Sub Sum "
      "Svd"
      " Swish TakeAlongAxis Tan Tanh TensorScatterAdd TensorScatterUpdate Tile TopK TopKV2 Trace"
      " Transpose TruncateDiv Unpack UnsortedSegmentSum UpperBound Xlogy ZerosLike"
      " ";
  return name.find(' ') == std::string::npos &&
         names.find(' ' + name + ' ') != std::string_view::npos;
}

}  // namespace xtape::detail
