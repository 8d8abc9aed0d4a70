//go:build hundred

package widgets

import "slices"

var setups = slices.Concat(
	ten[[0]int](), ten[[1]int](), ten[[2]int](), ten[[3]int](), ten[[4]int](),
	ten[[5]int](), ten[[6]int](), ten[[7]int](), ten[[8]int](), ten[[9]int](),
)
