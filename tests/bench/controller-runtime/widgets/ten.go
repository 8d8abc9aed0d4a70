//go:build !hundred

package widgets

var setups = ten[int]()
