#include "textflag.h"

#define SYS_clone3 435

// The child has a new stack, so its argument is carried over in a register.

// func cloneProcess(args *cloneArgs, size uintptr, m *memory) int
TEXT ·cloneProcess(SB), NOSPLIT, $8-32
	MOVQ  args+0(FP), DI
	MOVQ  size+8(FP), SI
	MOVQ  m+16(FP), BX
	MOVQ  $SYS_clone3, AX
	SYSCALL
	TESTQ AX, AX
	JZ    child
	MOVQ  AX, ret+24(FP)
	RET

child:
	MOVQ BX, 0(SP)
	CALL ·enterProcess(SB)
	INT  $3

// func cloneCommand(args *cloneArgs, size uintptr, m *memory, pass0, pass1 uint64) int
TEXT ·cloneCommand(SB), NOSPLIT, $8-48
	MOVQ  args+0(FP), DI
	MOVQ  size+8(FP), SI
	MOVQ  m+16(FP), BX
	MOVQ  pass0+24(FP), DX
	MOVQ  pass1+32(FP), R10
	MOVQ  $SYS_clone3, AX
	SYSCALL
	TESTQ AX, AX
	JZ    child
	MOVQ  AX, ret+40(FP)
	RET

child:
	MOVQ BX, 0(SP)
	CALL ·enterCommand(SB)
	INT  $3
