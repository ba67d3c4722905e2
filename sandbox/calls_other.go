//go:build !amd64

package sandbox

var olderCalls []nameCall
