//go:build !hundred

package main

var setups = ten[int]()
