// A kernel written by hand, with one buffer and two images: it scales each channel of a picture by
// a gain from the buffer, and averages each pixel with its right-hand neighbour.
//
// A tensor [a, b, c, d, 4] in the scope global.texture is an image of d x c texels with a * b layers.

!picture = memref<1x2x48x64x4xf32, #graph.layout<"global.texture">>
!gains = memref<2x4xf32>

func.func @blend(%source: !picture, %gains: !gains, %target: !picture)
    attributes {kernel.launch = #kernel.launch<threads = 64, groups = [48, 2]>} {
  %x = kernel.thread_id
  %y = kernel.group_id 0
  %layer = kernel.group_id 1
  %lane = kernel.lane

  // Images can be read by their own coordinates...
  %pixel = kernel.texture2d_load %source[%x, %y, %layer] : !picture -> vector<4xf32>
  // ...and any tensor by its logical ones, with a value for what lies outside.
  %right = kernel.load %source[0, %layer, %y, %x + 1, %lane] else(0.0 : f32)
      : !picture -> vector<4xf32>
  %gain = kernel.load %gains[%layer, %lane] : !gains -> vector<4xf32>

  %half = arith.constant dense<0.5> : vector<4xf32>
  %sum = arith.addf %pixel, %right : vector<4xf32>
  %mean = arith.mulf %sum, %half : vector<4xf32>
  %scaled = arith.mulf %mean, %gain : vector<4xf32>
  kernel.texture2d_store %scaled, %target[%x, %y, %layer] : vector<4xf32> -> !picture
  return
}

// The compiler copies the picture into an image, and the result out of one.
func.func @main(%picture: tensor<1x2x48x64x4xf32> {graph.name = "picture"},
                %gains: tensor<2x4xf32> {graph.name = "gains"})
    -> (tensor<1x2x48x64x4xf32> {graph.name = "blended"}) {
  %blended = graph.dispatch @blend(%picture, %gains)
      : (tensor<1x2x48x64x4xf32>, tensor<2x4xf32>) -> tensor<1x2x48x64x4xf32>
  return %blended : tensor<1x2x48x64x4xf32>
}
