#include "textflag.h"

// func clone3(args *cloneArgs, size uintptr) int
TEXT ·clone3(SB), NOSPLIT, $0-24
	MOVQ  args+0(FP), DI
	MOVQ  size+8(FP), SI
	MOVQ  $435, AX
	SYSCALL
	TESTQ AX, AX
	JZ    child
	MOVQ  AX, ret+16(FP)
	RET

child:
	CALL ·becomeCommand(SB)
	INT  $3
