#[derive(Default)]
pub struct Queue {
    jobs: Vec<u8>,
    waiting: usize,
}

impl Queue {
    pub fn push(&mut self, job: u8) {
        self.jobs.push(job);
        if job > 0 && self.jobs.len() > 1 {
            self.waiting += 1;
        }
    }

    pub fn pop(&mut self) -> Option<u8> {
        let job = self.jobs.pop()?;
        self.waiting -= 1;
        Some(job)
    }
}

#[test]
fn an_empty_queue_gives_nothing() {
    assert_eq!(Queue::default().pop(), None);
}

#[test]
fn a_worker_takes_the_only_job() {
    let mut queue = Queue::default();
    queue.push(3);
    let worker = std::thread::spawn(move || queue.pop());
    assert_eq!(worker.join().unwrap(), Some(3));
}
