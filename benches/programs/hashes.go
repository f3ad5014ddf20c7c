package main

import (
	"crypto/md5"
	"crypto/sha256"
	"crypto/sha512"
)

func main() {
	data := make([]byte, 1<<20)
	for i := 0; i < 200; i++ {
		md5.Sum(data)
		sha256.Sum256(data)
		sha512.Sum512(data)
	}
}
