package compat

import (
	"testing"

	"opencode-pty-supervisor/test/harness"
)

const gitIdentity = "[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n"

func TestGit(t *testing.T) {
	need(t, "git", "git")
	harness.EachUser(t, func(_ *testing.T, e *harness.Env) {
		e.Write("~/.gitconfig", gitIdentity)
		compare(e, files{"a": "1\n"}, `
			git init -q . && git add . && git commit -qm first
			git switch -qc topic && echo 2 >b && git add b && git commit -qm second
			git switch -q main && echo 3 >>a && git stash -q && git stash pop -q && git commit -qam third
			git rebase -q main topic && git gc -q && git clone -q . copy
			git -C copy log --format='%s %ae'; git status --short`,
			"second test@example.com\nthird test@example.com\nfirst test@example.com\n?? copy/\n")
	})
}

func TestMakeAndC(t *testing.T) {
	need(t, "make", "make", "gcc", "gcc", "gdb", "gdb")
	harness.EachUser(t, func(_ *testing.T, e *harness.Env) {
		compare(e, files{
			"Makefile": "CFLAGS = -g -fPIC\nmain: main.o libsum.so\n\t$(CC) -pthread -o $@ $< -L. -lsum -Wl,-rpath,.\nlibsum.so: sum.o\n\t$(CC) -shared -o $@ $<\n",
			"sum.c":    "int sum(int a, int b) { return a + b; }\n",
			"main.c": `#include <pthread.h>
				#include <stdio.h>
				int sum(int, int);
				void *run(void *unused) { printf("%d\n", sum(2, 3)); return unused; }
				int main(void) { pthread_t t; pthread_create(&t, 0, run, 0); return pthread_join(t, 0); }`,
		}, `make -sj2 && ./main && make -q
			gdb -nx -batch -ex 'set breakpoint pending on' -ex 'break sum' -ex run -ex 'print a * b' ./main | tail -1`, "5\n$1 = 6\n")
	})
}

func TestSQLite(t *testing.T) {
	need(t, "sqlite3", "sqlite3")
	harness.EachUser(t, func(_ *testing.T, e *harness.Env) {
		compare(e, nil, `
			sqlite3 db 'pragma journal_mode=wal; create table t(n)'
			for n in 1 2 3 4; do sqlite3 -cmd '.timeout 60000' db "insert into t values($n)" & done; wait
			sqlite3 db 'vacuum; select sum(n) from t; pragma integrity_check'`, "wal\n10\nok\n")
	})
}

func TestArchives(t *testing.T) {
	need(t, "xz", "xz-utils", "zip", "zip", "unzip", "unzip")
	harness.EachUser(t, func(_ *testing.T, e *harness.Env) {
		compare(e, files{"src/run": "#!/bin/sh\necho ran\n"}, `
			ln -s run src/soft && ln src/run src/hard && touch -d @1000000000 src/run
			mkdir t z && tar cJf a.txz --owner=1234 --group=1234 src && tar xpf a.txz -C t
			zip -qry a.zip src && unzip -q a.zip -d z && cp -a src c
			t/src/soft; z/src/soft; stat -c '%a %h %Y' t/src/run c/run`, "ran\nran\n755 2 1000000000\n755 2 1000000000\n")
	})
}
