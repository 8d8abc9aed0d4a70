package differential

// `bulkhead build-go` rewrites the jumps of every function, and has to know each place where a goroutine can resume.

import (
	"fmt"
	"runtime"
	"slices"
)

func resumes() {
	note("goroutines", "after panics: %v, %v, %v", recovers(0), recovers(1), recoversFromNil(nil))
	note("goroutines", "after deferring in a loop: %v", defersInLoop())
	note("goroutines", "after the stack has grown: %v", deep(20_000))

	numbers := make(chan int)
	go func() {
		defer close(numbers)
		for i := range 3 {
			for j := range slices.Values([]int{1, 2}) {
				numbers <- 10*i + j
			}
		}
		runtime.Goexit()
	}()
	var received []int
	for number := range numbers {
		received = append(received, number)
	}
	note("goroutines", "within loops: %v", received)
}

//go:noinline
func recovers(divisor int) (result any) {
	defer func() {
		if cause := recover(); cause != nil {
			result = cause
		}
	}()
	if divisor == 0 {
		panic("zero")
	}
	return 6 / divisor
}

//go:noinline
func recoversFromNil(number *int) (failed bool) {
	defer func() { failed = recover() != nil }()
	return *number > 0
}

//go:noinline
func defersInLoop() (order string) {
	for i := range 3 {
		defer func() { order += fmt.Sprint(i, recover() != nil, " ") }()
	}
	panic("in the end")
}

func deep(levels int) int {
	if levels == 0 {
		return 0
	}
	return deep(levels-1) + levels%2
}
