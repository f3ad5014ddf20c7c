package main

import (
	"encoding/json"
	"time"
)

func fibonacci(n int) int {
	if n < 2 {
		return n
	}
	return fibonacci(n-1) + fibonacci(n-2)
}

func main() {
	for start := time.Now(); time.Since(start) < 1200*time.Millisecond; {
		table := map[int][]int{0: {fibonacci(22)}}
		for i := 1; i < 2000; i++ {
			table[i] = make([]int, 9)
		}
		json.Marshal(table)
	}
}
